// Builds one catalog from those of a run's pieces.
#pragma once

#include <memory>
#include <unordered_map>

#include "model/graph_index.h"
#include "model/group_index.h"
#include "model/trace.h"

namespace opscope::analyze {

// A server's batches take ever new sizes, and each size is another graph with its own groups and sums. So once the
// catalog is full, a new graph is folded into one that stands for all later graphs of its family on the same buffers.
// Times, calls and costs stay exact, since each piece works them out from the true shapes. Only the extents that differ
// are no longer told apart.
class CatalogMerger {
 public:
  // Pieces come in order. A run of one piece keeps its catalog, and all its ids.
  void start_piece(const std::shared_ptr<const model::Trace>& piece);

  // Each turns an id of the current piece into the merged catalog's. kNone stays kNone.
  model::StringId merged(model::StringId id);
  model::ContextId merged(model::ContextId id) const {
    return is_one_piece_ || id == model::kNone ? id : contexts_[id];
  }
  model::GraphId merged(model::GraphId id);
  model::GroupId merged(model::GroupId id);
  model::KernelId merged(model::KernelId id);
  model::FrameId merged(model::FrameId id);

  // It grows with each piece.
  std::shared_ptr<const model::Catalog> catalog() const {
    return is_one_piece_ ? piece_ : std::shared_ptr<const model::Catalog>(catalog_);
  }
  void end_piece() {
    if (!is_one_piece_) piece_.reset();
  }

 private:
  void merge_run();
  void merge_buffers();
  void take_runtime_events();
  model::GraphId merge_graph(model::Graph graph);
  model::GraphId fold(model::Graph graph);
  bool is_same_group(const model::OpGroup& known, const model::OpGroup& own);

  std::shared_ptr<model::Catalog> catalog_ = std::make_shared<model::Catalog>();
  model::GraphIndex graph_index_{*catalog_};
  size_t exact_tensors_ = 0;
  std::map<std::pair<uint32_t, std::set<uint32_t>>, model::GraphId> folded_graphs_;  // by family and buffers
  model::GroupIndex group_index_{*catalog_};
  std::unordered_map<std::string, model::KernelId> known_kernels_;
  std::unordered_map<uint64_t, uint32_t> known_contexts_;  // by serial, as are the next two
  std::unordered_map<uint64_t, model::GraphId> known_graphs_;
  std::unordered_map<uint64_t, uint32_t> known_buffers_;
  std::map<decltype(model::Frame().key()), model::FrameId> known_frames_;
  bool has_begun_ = false;
  bool is_one_piece_ = false;

  // For the current piece.
  std::shared_ptr<const model::Trace> piece_;
  std::vector<std::optional<model::StringId>> strings_;
  std::vector<model::ContextId> contexts_;
  std::vector<model::BufferId> buffers_;
  std::vector<model::GraphId> graphs_;
  std::vector<model::FrameId> frames_;
};

}  // namespace opscope::analyze
