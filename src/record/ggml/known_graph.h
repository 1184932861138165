// The recorder's copy of a graph that it has defined in the capture, and the writing of that definition.
#pragma once

#include <optional>
#include <span>

#include "capture/graph_records.h"
#include "record/core/lane.h"
#include "record/ggml/library.h"

namespace opscope::record::ggml {

struct KnownTensor {
  const abi::Tensor* live;
  uint64_t structure_hash;
  capture::TensorValues values;
};

// Finds a tensor's place among a graph's known tensors.
class TensorIndex {
 public:
  // `table` is scratch memory whose length is a power of two, larger than that of `storage`.
  TensorIndex(std::span<uint32_t> table, std::span<KnownTensor> storage);

  // Adds the tensor if it is new. Returns false if there is no room.
  bool add(const abi::Tensor* tensor);
  int32_t position_of(const abi::Tensor* tensor) const { return static_cast<int32_t>(slot_for(tensor)) - 1; }
  std::span<KnownTensor> tensors() const { return storage_.first(size_); }

 private:
  uint32_t& slot_for(const abi::Tensor* tensor) const;

  std::span<uint32_t> table_;
  std::span<KnownTensor> storage_;
  size_t size_ = 0;
};

// Indexes the graph's nodes, then their sources. Returns false if they do not fit.
bool index_graph(const abi::Graph& graph, TensorIndex& index);

// Copies the indexed tensors' present state, and writes it as graph `id`. Returns false if any record was dropped.
bool write_definition(Lane& lane, const Library& library, uint32_t id, size_t nodes, const TensorIndex& index);

// How many values differ from the copy, or nothing if the structure does.
std::optional<size_t> count_changes(const Library& library, std::span<const KnownTensor> tensors, size_t nodes);

bool write_variant(Lane& lane, const Library& library, capture::GraphVariant variant,
                   std::span<const KnownTensor> tensors, size_t nodes);

}  // namespace opscope::record::ggml
