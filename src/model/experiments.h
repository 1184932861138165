// What the experiments of a run found.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace opscope::model {

struct Values {
  std::array<int64_t, 4> shape{};
  double count = 0;
  double least = INFINITY;  // of the finite ones
  double most = -INFINITY;
  double nans = 0;
  double infinities = 0;
  double masked = 0;  // -Inf that a mask intends, and which is not among the infinities

  bool has_range() const { return least <= most; }
  double peak() const { return has_range() ? std::max(std::abs(least), std::abs(most)) : 0; }
  double non_finite() const { return nans + infinities; }
};

// A node, over all the graphs that it was in.
struct MeasuredNode {
  uint64_t identity = 0;
  std::string name;
  std::string op;
  std::string weight;
  std::string backend;
  std::string type;
  bool is_product = false;
  int64_t runs = 0;
  Values values;
  // Only up to the first fault, after which any value may be garbage.
  double largest_activation = 0;
  double largest_result = 0;
};

// One run of a node.
struct NodeResult {
  uint32_t node = 0;
  uint32_t graph = 0;  // from 1, through all processes
  Values values;
  double norm = 0;
  std::vector<float> sketch;  // differs from another by about as much as their values do
};

struct FaultInput {
  std::string name;
  std::string type;
  bool is_weight = false;
  std::optional<Values> values;
};

constexpr size_t kRoutes = 3;  // fp16, chunked and f32: from the cheapest

struct RoutedWeight {
  std::string name;
  size_t route = 0;
  bool is_automatic = false;
  int64_t calls = 0;
  int64_t unjudged_calls = 0;  // whose input was not finite to begin with
  double largest_activation = 0;
  double largest_result = 0;
  double exact_squares = 0;
  std::array<double, kRoutes> error_squares{};
  std::array<double, kRoutes> non_finite{};
  double non_finite_delivered = 0;
};

struct AttentionCalls {
  int64_t calls = 0;
  std::set<uint64_t> queries;
  std::set<uint64_t> keys;
  double total_ns = 0;
  double kernel_ns = 0;
  double ggml_ns = 0;
  std::optional<double> largest_error;
};

struct SavedFile {
  std::string path;
  double bytes = 0;
  int64_t launches = 0;  // of a bundle
};

struct Experiments {
  std::vector<MeasuredNode> nodes;
  std::vector<NodeResult> early_results;  // in order
  std::optional<NodeResult> first_fault;
  std::vector<FaultInput> fault_inputs;
  std::vector<RoutedWeight> weights;
  uint32_t chunk_iterations = 0;
  std::map<std::string, int64_t> unrouted;          // by reason
  std::map<std::string, AttentionCalls> attention;  // by why ggml computed them; the bundle's have no reason
  std::vector<SavedFile> files;
};

}  // namespace opscope::model
