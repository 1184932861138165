// Graphs of tensors, and the groups of nodes that run as one op.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "model/ids.h"
#include "model/strings.h"

namespace opscope::model {

struct Tensor {
  StringId name{};
  StringId op{};        // a unary or gated op's own name, such as SILU
  StringId op_class{};  // UNARY or GLU for those, else the same as `op`
  StringId type{};
  StringId shape_label{};  // another framework's own words for the shapes of this node's inputs
  int32_t op_id = 0;       // of `op_class` in the recorded ggml; 0 if not known
  uint32_t block_elements = 1;
  uint32_t block_bytes = 0;
  std::array<int64_t, 4> shape{};
  std::array<int64_t, 4> strides{};
  std::array<int32_t, 16> parameters{};
  std::array<uint32_t, 10> sources{kNone, kNone, kNone, kNone, kNone, kNone, kNone, kNone, kNone, kNone};
  uint32_t view_source = kNone;
  BufferId buffer;
  // Both as in the graph's first run: runs that differ only in these share one graph.
  int64_t buffer_offset = 0;
  int64_t view_offset = 0;
  bool is_view = false;  // an op that only reinterprets its source
  bool is_input = false;
  bool is_output = false;
  bool skipped = false;
  // What a file may leave unsaid. An unknown type has 0 `block_bytes`.
  bool shape_unknown = false;
  bool sources_unknown = false;
  bool parameters_unknown = false;
  // A bit for each extent that differs among the graphs that this one stands for. `shape` is that of one of them.
  uint8_t varying_axes = 0;

  double elements() const {
    double count = 1;
    for (const int64_t extent : shape) count *= static_cast<double>(extent);
    return count;
  }
  double bytes_of(double count) const { return count / block_elements * block_bytes; }
  // Of its own elements, whatever the strides.
  double bytes() const { return bytes_of(elements()); }
  bool does_work() const { return !is_view && !skipped && elements() > 0; }
};

// The nodes of one split in the order in which they run, then the tensors that they read from outside it.
struct Graph {
  std::vector<Tensor> tensors;
  uint32_t node_count = 0;
  bool has_varying_shapes = false;  // it stands for several graphs of a long run
  uint32_t family = 0;              // shared by graphs that differ only in shapes and parameters
  uint64_t ops_hash = 0;            // of its ops and their names, without the views and inputs that `family` compares
  uint64_t serial = 0;              // if it is not 0, a graph of any other piece that has this one is the same graph

  const Tensor* source(const Tensor& node, size_t slot) const {
    return node.sources[slot] == kNone ? nullptr : &tensors[node.sources[slot]];
  }
  // The tensor whose values this one shows, through any views.
  uint32_t producer_of(uint32_t index) const {
    while (index < node_count && tensors[index].is_view && tensors[index].sources[0] != kNone) {
      const uint32_t source = tensors[index].sources[0];
      if (source >= index && source < node_count) break;
      index = source;
    }
    return index;
  }
  // The tensor that owns the memory.
  const Tensor& root(const Tensor& tensor) const {
    return tensor.view_source == kNone ? tensor : tensors[tensor.view_source];
  }
};

// The op by which the devices of a tensor split add up their shares of a result. It is no node of ggml's, so it has a
// graph of its own.
constexpr std::string_view kAllReduce = "ALL_REDUCE";

// A kernel with its launch configuration. Negative figures are unknown.
struct Kernel {
  StringId name{};
  std::array<uint32_t, 3> grid{};
  std::array<uint32_t, 3> block{};
  int32_t registers = -1;
  int64_t shared_bytes = -1;

  bool operator==(const Kernel&) const = default;
};

// What a runtime says of one run of its kernel.
struct StatedWork {
  StringId dtype{};
  uint32_t op_code = 0;
  std::optional<int64_t> ops;
  int64_t bytes = 0;  // read and written
};

// One node, or several that were fused.
struct OpGroup {
  GraphId graph = 0;
  StringId backend{};
  std::vector<uint32_t> nodes;
  std::vector<KernelId> kernels;
  std::optional<StatedWork> stated_work = std::nullopt;
  // A framework's op that launches kernels is two groups: one on the host, and one that does the work on the device.
  bool only_launches = false;
  bool is_launched = false;
  std::optional<double> stated_result_bytes = std::nullopt;  // of its mean call
};

}  // namespace opscope::model
