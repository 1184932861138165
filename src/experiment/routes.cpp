#include "experiment/routes.h"

#include <algorithm>
#include <cstring>
#include <future>
#include <thread>

#include "bundle/errors.h"
#include "bundle/values.h"
#include "experiment/route_arithmetic.h"
#include "experiment/settings.h"
#include "record/core/notes.h"
#include "tensor/half.h"

namespace opscope::experiment {
namespace {

using capture::kRouteCount;
using capture::Route;

struct Products {
  std::array<std::vector<float>, kRouteCount> by_route;
  std::vector<double> exact;
};

void multiply_block(const Tensors& tensors, const Tensor& weight, size_t first_row, std::span<const float> activations,
                    size_t chunk_values, Products& products) {
  const auto width = static_cast<size_t>(weight.shape[0]);
  const auto rows = static_cast<size_t>(weight.shape[1]);
  const size_t lanes = std::min(kLanes, rows - first_row);
  std::vector<float> row(width);
  std::vector<float> weights(width * kLanes);
  std::vector<float> half_weights(width * kLanes);
  const char* bytes = tensors.host_bytes(weight);
  for (size_t lane = 0; lane < lanes; ++lane) {
    tensors.convert_row(weight, bytes + (first_row + lane) * weight.strides[1], row.data());
    for (size_t i = 0; i < width; ++i)
      half_weights[i * kLanes + lane] = tensor::round_to_half(weights[i * kLanes + lane] = row[i]);
  }
  for (size_t column = 0; column < activations.size() / width; ++column) {
    const RowSums sums =
        multiply_rows(weights.data(), half_weights.data(), activations.subspan(column * width, width), chunk_values);
    const size_t place = column * rows + first_row;
    std::copy_n(sums.exact.begin(), lanes, &products.exact[place]);
    for (size_t route = 0; route < kRouteCount; ++route)
      std::copy_n(sums.by_route[route].begin(), lanes, &products.by_route[route][place]);
  }
}

Products multiply(const Tensors& tensors, const Tensor& weight, std::span<const float> activations,
                  size_t chunk_values) {
  const auto rows = static_cast<size_t>(weight.shape[1]);
  Products products;
  products.exact.resize(activations.size() / static_cast<size_t>(weight.shape[0]) * rows);
  for (std::vector<float>& results : products.by_route) results.resize(products.exact.size());
  std::atomic<size_t> next_row = 0;
  const auto work = [&] {
    for (size_t row = 0; (row = next_row.fetch_add(kLanes)) < rows;)
      multiply_block(tensors, weight, row, activations, chunk_values, products);
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < std::min<size_t>(std::thread::hardware_concurrency(), rows / kLanes); ++i)
    helpers.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
  return products;
}

uint64_t count_non_finite(std::span<const float> values) {
  return static_cast<uint64_t>(std::ranges::count_if(values, [](float value) { return !std::isfinite(value); }));
}

void judge(const Products& products, std::span<const float> activations, capture::RouteTrial& trial) {
  trial.has_finite_input = count_non_finite(activations) == 0;
  for (const float value : activations) trial.largest_activation = std::max(trial.largest_activation, std::abs(value));
  double squares = 0;
  for (const double value : products.exact) {
    squares += value * value;
    trial.largest_result = std::max(trial.largest_result, static_cast<float>(std::abs(value)));
  }
  trial.exact_norm = static_cast<float>(std::sqrt(squares));
  for (size_t route = 0; route < kRouteCount; ++route) {
    squares = 0;
    for (size_t i = 0; i < products.exact.size(); ++i) {
      const double error = products.by_route[route][i] - products.exact[i];
      if (std::isfinite(error)) squares += error * error;
    }
    trial.error_norms[route] = static_cast<float>(std::sqrt(squares));
    trial.non_finite[route] = count_non_finite(products.by_route[route]);
  }
}

// Empty if a route can take the product.
std::string why_unrouted(const Node& node) {
  const Tensors& tensors = node.tensors;
  const Tensor& weight = *node.tensor.sources[0];
  const Tensor& input = *node.tensor.sources[1];
  if (tensors.type_of(weight).find("q4_") == std::string_view::npos)
    return bundle::concat("its weight is ", tensors.type_of(weight), ", not of 4 bits");
  if (!node.taken.is_on_host) {
    record::note("routes-refused",
                 bundle::concat("Q4 routes run only on the CPU, so the products on ", node.taken.backend,
                                " were left alone. Keep the model there, as with -ngl 0 -dev none."));
    return bundle::concat("it ran on ", node.taken.backend);
  }
  if (tensors.op_of(node.tensor) != "MUL_MAT" || weight.shape[2] * weight.shape[3] != 1)
    return "its weight is a stack of matrices";
  if (input.shape[1] * input.shape[2] * input.shape[3] == 1)
    return "it has one column, for which the fork has other kernels";
  if (tensors.type_of(node.tensor) != "f32" || !tensors.holds_reals(input) || !tensors.holds_reals(weight) ||
      !tensors.host_bytes(weight) || !tensors.host_bytes(input))
    return "its operands cannot be read";
  return "";
}

}  // namespace

Routes::Routes()
    : chunked_(split_at_commas(variable("SD_OCL_Q4_GEMM_FP16_CHUNK_ACC_SUBSTR").value_or(""))),
      single_(split_at_commas(variable("SD_OCL_Q4_GEMM_F32_ACT_SUBSTR").value_or(""))),
      is_automatic_(!variable("SD_OCL_Q4_GEMM_F32_ACT_NO_AUTO")) {
  const std::optional<std::string> text = variable("SD_OCL_Q4_GEMM_FP16_CHUNK_ITERS");
  const uint64_t iterations = bundle::parse_whole(text.value_or("")).value_or(0);
  if (iterations > 0) chunk_iterations_ = static_cast<uint32_t>(std::min<uint64_t>(iterations, 1 << 24));
  if (text && iterations == 0)
    record::note("chunk-iterations", "SD_OCL_Q4_GEMM_FP16_CHUNK_ITERS is not a whole number above 0, so 32 was used.");
}

void Routes::choose(capture::RouteTrial& trial) const {
  const auto has = [&](std::string_view part) { return trial.weight.find(part) != std::string_view::npos; };
  if (std::ranges::any_of(chunked_, has)) trial.chosen = Route::kChunked;
  const bool is_listed = std::ranges::any_of(single_, has);
  trial.is_automatic = !is_listed && is_automatic_ && (has("attention.qkv.weight") || has("attention.out.weight"));
  if (is_listed || trial.is_automatic) trial.chosen = Route::kSingle;
  trial.chunk_iterations = chunk_iterations_;
}

void Routes::take(const Node& node, bool depends_on_overflow) {
  const Tensors& tensors = node.tensors;
  const Tensor& weight = *node.tensor.sources[0];
  const Tensor& input = *node.tensor.sources[1];
  const std::string name = tensors.weight_name(weight);
  capture::RouteTrial trial;
  trial.weight = name;
  choose(trial);
  const auto chosen = static_cast<size_t>(trial.chosen);
  const size_t chunk_values = kValuesPerIteration * chunk_iterations_;

  const std::vector<float> activations = tensors.values_of(clean_.clean(node, input));
  Products products = multiply(tensors, weight, activations, chunk_values);
  judge(products, activations, trial);
  if (depends_on_overflow || (trial.has_finite_input && trial.non_finite[chosen] > 0))
    std::ranges::copy(products.exact, static_cast<float*>(clean_.keep(node)));
  if (depends_on_overflow) products = multiply(tensors, weight, tensors.values_of(input), chunk_values);
  trial.non_finite_delivered = count_non_finite(products.by_route[chosen]);
  node.log(trial);
  std::ranges::copy(products.by_route[chosen], static_cast<float*>(node.tensor.data));
}

bool Routes::compute(const Node& node) {
  const Tensors& tensors = node.tensors;
  const bool depends_on_overflow = clean_.begin(node) && node.taken.is_on_host;
  const bool is_quantised = tensors.is_product(node.tensor) && tensors.weight_of(node.tensor) &&
                            tensors.library.block_elements(node.tensor.sources[0]->type) > 1;
  if (is_quantised) {
    const std::string reason = why_unrouted(node);
    if (reason.empty()) {
      take(node, depends_on_overflow);
      return true;
    }
    node.log(capture::UnroutedProduct{reason});
  }
  if (depends_on_overflow) clean_.compute(node);
  return false;
}

}  // namespace opscope::experiment
