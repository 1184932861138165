// Decides whether a graph that was not sampled took so long that its ops' times are worth keeping all the same.
#pragma once

#include <cmath>
#include <numbers>

#include "record/ggml/kinds.h"

namespace opscope::record::ggml {

// On a noisy machine many graphs are somewhat slow. So each graph that is kept raises the bar for the next, and the
// bar sinks again with time. That bounds the bytes, and a graph that is far slower than the noise is still kept.
class Outliers {
 public:
  static constexpr double kLeastFactor = 1.5;
  static constexpr double kBytesPerSecond = 2'000;
  static constexpr double kBytesThatDoubleTheBar = 32'000;
  // A graph this long pays for its own bytes, however usual it is: 1,000 bytes take 83 ms.
  static constexpr double kBytesPerSecondOfLongGraph = 12'000;

  // Call it for every graph, sampled or not. `bytes` is what keeping it would take, or 0 if it is kept anyway.
  bool keeps(uint64_t kind, int64_t end_ns, double duration_ns, double bytes) {
    float* usual_ns = usual_ns_.find(kind);
    const double factor = usual_ns && *usual_ns > 0 ? duration_ns / *usual_ns : 1;
    if (usual_ns) *usual_ns = static_cast<float>(followed(*usual_ns, duration_ns));
    if (bytes == 0) return false;
    if (bytes <= kBytesPerSecondOfLongGraph * duration_ns / 1e9) return true;
    if (factor < kLeastFactor) return false;
    debt_bytes_ = std::max(debt_bytes_ - kBytesPerSecond * static_cast<double>(end_ns - paid_until_ns_) / 1e9, 0.0);
    paid_until_ns_ = end_ns;
    if (factor < kLeastFactor * std::exp(std::numbers::ln2 * debt_bytes_ / kBytesThatDoubleTheBar)) return false;
    debt_bytes_ += bytes;
    return true;
  }

 private:
  // Falls quickly, since the first graph is cold, and rises slowly, so that a run of slow graphs is seen as such.
  static double followed(double usual_ns, double duration_ns) {
    if (usual_ns == 0) return duration_ns;
    return usual_ns + (std::min(duration_ns, 2 * usual_ns) - usual_ns) / (duration_ns < usual_ns ? 8 : 32);
  }

  KindTable<float> usual_ns_;
  double debt_bytes_ = 0;
  int64_t paid_until_ns_ = 0;
};

}  // namespace opscope::record::ggml
