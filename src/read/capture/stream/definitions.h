// The graphs and launch plans that a process has defined, kept until no split can name them any more.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "capture/graph_records.h"

namespace opscope::read {

// Records that are seldom needed again, compressed.
class PackedRecords {
 public:
  explicit PackedRecords(capture::Bytes records);
  std::vector<uint8_t> unpack() const;

 private:
  std::vector<uint8_t> bytes_;
  size_t size_;
};

// A whole definition of a graph, or a whole variant.
struct GraphRecords {
  capture::GraphDefinition definition;  // of a variant, only the id is set
  std::optional<capture::GraphVariant> variant;
  // Its buffers and tensors, or its patches, each with 0 for the graph's id. A server defines the same graph again
  // whenever its batch returns to an earlier size, and such twins share their contents and their digest.
  std::shared_ptr<const PackedRecords> contents;
  uint64_t digest = 0;
  uint32_t lane = 0;
  uint32_t segment = 0;
};

class Definitions {
 public:
  static bool is_part_of_one(uint8_t tag);

  // Returns how many bytes of memory a decoded piece needs for what this record completes, unless it has a twin
  // already.
  size_t take(const capture::RawRecord& record, uint32_t lane, uint32_t segment);
  void start_piece() { digests_in_piece_.clear(); }
  void forget_before(uint32_t segment);

  // With the bases of the variants among them. Ids that are not known are passed over.
  std::vector<GraphRecords> graphs_named(const std::set<uint32_t>& ids) const;
  std::vector<uint8_t> plans_named(const std::set<uint64_t>& ids) const;

 private:
  struct OpenGraph {
    GraphRecords graph;
    std::vector<uint8_t> contents;
    uint64_t missing = 0;  // tensors, or numbers of patches
  };
  struct Plan {
    std::vector<uint8_t> records;
    uint32_t segment = 0;
  };
  struct OpenPlan {
    uint64_t id = 0;
    Plan plan;
    uint64_t missing = 0;  // kernels and launches
  };

  size_t add_to_graph(const capture::RawRecord& record, OpenGraph& open);
  void add_to_plan(const capture::RawRecord& record, OpenPlan& open);

  std::map<uint32_t, OpenGraph> open_graphs_;  // by lane, as are the plans
  std::map<uint32_t, OpenPlan> open_plans_;
  std::map<uint32_t, GraphRecords> graphs_;
  std::map<uint64_t, Plan> plans_;
  std::unordered_map<uint64_t, std::weak_ptr<const PackedRecords>> contents_of_digest_;
  std::unordered_set<uint64_t> digests_in_piece_;
  uint32_t oldest_segment_ = 0;
};

}  // namespace opscope::read
