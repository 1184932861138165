// What experiments find. These stand in a thread's events.
#pragma once

#include "capture/tags.h"
#include "capture/wire.h"

namespace opscope::capture {

// A node whose values are measured. Its number is its process's; its identity is the same in any run of the graph.
struct ValueSubject {
  static constexpr Tag kTag = Tag::kValueSubject;
  uint32_t number = 0;
  uint64_t identity = 0;
  std::string_view name;
  std::string_view op;
  std::string_view weight;  // that it reads, if any
  std::string_view backend;
  std::string_view type;
  bool is_product = false;
  void fields(auto& io) { io(number, identity, name, op, weight, backend, type, is_product); }
};

// The range and the mean are those of the finite values.
struct ValueSummary {
  std::array<int64_t, 4> shape{};
  float least = 0;
  float most = 0;
  float root_mean_square = 0;
  uint64_t nans = 0;
  uint64_t infinities = 0;
  bool is_masked = false;  // its infinities are a mask's, and intended
  void fields(auto& io) { io(shape, least, most, root_mean_square, nans, infinities, is_masked); }
};

constexpr size_t kSketchSums = 32;
constexpr uint32_t kSketchedGraphs = 32;

struct NodeValues {
  static constexpr Tag kTag = Tag::kNodeValues;
  uint32_t subject = 0;
  uint32_t graph = 0;  // counts the process's graphs from 1
  ValueSummary values;
  float largest_activation = 0;  // of a product with a weight
  // Each value goes into one sum with a sign, both chosen by its position. Sketches differ by as much as their tensors.
  List<float, kSketchSums> sketch;
  void fields(auto& io) {
    io(subject, graph);
    values.fields(io);
    io(largest_activation, sketch);
  }
};

// One for each input of the process's first node with a value that is not finite, after its NodeValues.
struct FaultInput {
  static constexpr Tag kTag = Tag::kFaultInput;
  std::string_view name;
  std::string_view type;
  bool is_weight = false;
  bool is_measured = false;
  ValueSummary values;
  void fields(auto& io) {
    io(name, type, is_weight, is_measured);
    values.fields(io);
  }
};

// A dumped tensor, or a bundle.
struct SavedFile {
  static constexpr Tag kTag = Tag::kSavedFile;
  std::string_view path;
  uint64_t bytes = 0;
  uint32_t launches = 0;  // of a bundle
  void fields(auto& io) { io(path, bytes, launches); }
};

// From the cheapest.
enum class Route : uint8_t { kHalf, kChunked, kSingle };
constexpr size_t kRouteCount = 3;

// One product, computed by every route from inputs that no earlier overflow has touched.
struct RouteTrial {
  static constexpr Tag kTag = Tag::kRouteTrial;
  std::string_view weight;
  Route chosen = Route::kHalf;
  bool is_automatic = false;
  uint32_t chunk_iterations = 0;
  bool has_finite_input = false;
  float largest_activation = 0;
  float largest_result = 0;
  float exact_norm = 0;
  std::array<float, kRouteCount> error_norms{};  // over the finite results
  std::array<uint64_t, kRouteCount> non_finite{};
  uint64_t non_finite_delivered = 0;  // in what the program was given
  void fields(auto& io) {
    io(weight, chosen, is_automatic, chunk_iterations, has_finite_input, largest_activation, largest_result, exact_norm,
       error_norms, non_finite, non_finite_delivered);
  }
};

// A quantised product that no route took.
struct UnroutedProduct {
  static constexpr Tag kTag = Tag::kUnroutedProduct;
  std::string_view reason;
  void fields(auto& io) { io(reason); }
};

// One FLASH_ATTN_EXT under `--replay`.
struct AttentionCall {
  static constexpr Tag kTag = Tag::kAttentionCall;
  std::string_view refusal;  // why ggml computed it; empty if the bundle did
  uint64_t queries = 0;
  uint64_t keys = 0;
  int64_t total_ns = 0;
  int64_t kernel_ns = 0;
  bool is_checked = false;
  int64_t ggml_ns = 0;
  float relative_error = 0;
  void fields(auto& io) { io(refusal, queries, keys, total_ns, kernel_ns, is_checked, ggml_ns, relative_error); }
};

}  // namespace opscope::capture
