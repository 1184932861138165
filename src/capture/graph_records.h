// Records that define graphs. A definition is whole once all the parts that it announces have followed.
#pragma once

#include "capture/tags.h"
#include "capture/wire.h"

namespace opscope::capture {

constexpr size_t kMaxSources = 10;

// The numbers of a tensor that may change while the graph's structure stays, as indices into TensorValues.
namespace field {
constexpr size_t kShape = 0;       // 4 extents
constexpr size_t kStrides = 4;     // 4 strides in bytes
constexpr size_t kParameters = 8;  // ggml's 16 op parameters, two to a value, the first in the low half
constexpr size_t kViewOffset = 16;
constexpr size_t kAddress = 17;
constexpr size_t kFlags = 18;
constexpr size_t kCount = 19;
}  // namespace field
using TensorValues = std::array<uint64_t, field::kCount>;

namespace tensor_flag {
constexpr uint64_t kInput = 1;
constexpr uint64_t kOutput = 2;
constexpr uint64_t kSkipped = 4;  // in the graph, but marked as not to be computed
}  // namespace tensor_flag

// Its tensors follow: the nodes in order, then their sources from outside the graph.
struct GraphDefinition {
  static constexpr Tag kTag = Tag::kGraphDefinition;
  uint32_t graph = 0;
  uint32_t nodes = 0;
  uint32_t tensors = 0;
  Ticks time = 0;
  void fields(auto& io) { io(graph, nodes, tensors, time); }
};

struct GraphBuffer {
  static constexpr Tag kTag = Tag::kGraphBuffer;
  uint32_t graph = 0;
  uint64_t buffer = 0;
  std::string_view name;
  uint64_t base_address = 0;
  uint64_t bytes = 0;
  uint32_t usage = 0;  // ggml's: 0 any, 1 weights, 2 compute
  bool on_host = false;
  void fields(auto& io) { io(graph, buffer, name, base_address, bytes, usage, on_host); }
};

struct GraphTensor {
  static constexpr Tag kTag = Tag::kGraphTensor;
  uint32_t graph = 0;
  std::string_view name;
  std::string_view op;
  std::string_view sub_op;  // of a unary or gated op, else empty
  std::string_view type;
  uint32_t block_elements = 1;
  uint32_t block_bytes = 0;
  uint64_t buffer = 0;
  // A reference is the other tensor's index less this one's, which repeats from layer to layer. 0 is none.
  int32_t view_source = 0;
  List<int32_t, kMaxSources> sources;
  TensorValues values{};
  int32_t op_id = 0;  // for op lists, which go by number
  void fields(auto& io) {
    io(graph, name, op, sub_op, type, block_elements, block_bytes, buffer, view_source, sources, values, op_id);
  }
};

// A defined graph with some values changed.
struct GraphVariant {
  static constexpr Tag kTag = Tag::kGraphVariant;
  uint32_t graph = 0;
  uint32_t base = 0;
  uint32_t patches = 0;
  void fields(auto& io) { io(graph, base, patches); }
};

// Pairs: the step from the previous patch in `tensor * field::kCount + field`, and what to add to the base's value.
struct GraphPatches {
  static constexpr Tag kTag = Tag::kGraphPatches;
  uint32_t graph = 0;
  List<int64_t, 256> pairs;
  void fields(auto& io) { io(graph, pairs); }
};

}  // namespace opscope::capture
