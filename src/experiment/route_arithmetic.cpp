#include "experiment/route_arithmetic.h"

#include "tensor/half.h"

namespace opscope::experiment {

#if defined(__x86_64__)
__attribute__((target_clones("avx2", "default")))
#endif
RowSums
multiply_rows(const float* weights, const float* half_weights, std::span<const float> activations,
              size_t chunk_values) {
  using tensor::round_to_half;
  std::array<float, kLanes> half{};
  std::array<float, kLanes> chunked{};
  std::array<float, kLanes> single{};
  std::array<double, kLanes> exact{};
  for (size_t first = 0; first < activations.size(); first += chunk_values) {
    std::array<float, kLanes> partial{};
    for (size_t i = first; i < std::min(first + chunk_values, activations.size()); ++i) {
      const float activation = activations[i];
      const float half_activation = round_to_half(activation);
#pragma GCC unroll 1
      for (size_t lane = 0; lane < kLanes; ++lane) {
        const float product = round_to_half(half_activation * half_weights[i * kLanes + lane]);
        half[lane] = round_to_half(half[lane] + product);
        partial[lane] = round_to_half(partial[lane] + product);
        single[lane] += activation * weights[i * kLanes + lane];
        exact[lane] += static_cast<double>(activation) * weights[i * kLanes + lane];
      }
    }
    for (size_t lane = 0; lane < kLanes; ++lane) chunked[lane] += partial[lane];
  }
  return {{half, chunked, single}, exact};
}

}  // namespace opscope::experiment
