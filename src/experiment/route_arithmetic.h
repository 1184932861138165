// A matrix product in the precisions of a phone GPU's kernels.
#pragma once

#include <cstddef>
#include <span>

#include "capture/experiment_records.h"

namespace opscope::experiment {

// Rows that are computed side by side.
constexpr size_t kLanes = 16;
// What one turn of the kernels' loop takes from a row.
constexpr size_t kValuesPerIteration = 4;

struct RowSums {
  std::array<std::array<float, kLanes>, capture::kRouteCount> by_route;
  std::array<double, kLanes> exact;
};

// `weights` holds the first value of each row, then the second of each, and so on; `half_weights` is that rounded.
RowSums multiply_rows(const float* weights, const float* half_weights, std::span<const float> activations,
                      size_t chunk_values);

}  // namespace opscope::experiment
