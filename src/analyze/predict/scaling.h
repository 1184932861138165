// The time of a changed op, from its recorded time and the hardware's roofs.
//
// A call's time is taken to have three parts: a fixed cost, moving its bytes at the roof of the bandwidth, and a rest
// that follows its arithmetic. Each part is scaled by what has changed for it.
#pragma once

#include "analyze/predict/change.h"
#include "analyze/profile/roofs.h"

namespace opscope::analyze {

// One op of one shape on one backend.
struct LoneOp {
  model::OpGroup group;  // in the catalog of the prediction
  std::string backend;
  bool on_device = false;
  uint32_t threads = 0;
  double live_key_share = 1;
  std::optional<Cost> cost;
  bool multiplies_weights = false;
};

// With so few FLOPs for each byte, a product is one of a matrix and a few vectors, which leaves tensor cores unused.
inline bool is_like_matrix_times_vector(const Cost& cost) {
  constexpr double kLeastMatrixIntensity = 64;
  return cost.flops < kLeastMatrixIntensity * cost.bytes();
}

// By backend: the most bytes a second that a recorded product with weights moved.
using ReachedBandwidths = std::map<std::string, double>;

class Scaling {
 public:
  // `other` may be null.
  Scaling(const model::Catalog& catalog, const model::Run& run, const ReachedBandwidths& reached,
          const OtherHardware* other);

  // Whether the other hardware takes the place of this op's.
  bool replaces_hardware_of(const LoneOp& op) const;
  std::optional<double> bandwidth_of(const LoneOp& op) const { return roofs_after(op).rate(model::roof::kMemory); }
  // Nothing if the op's cost is not known, or a roof that it needs.
  std::optional<double> ns_of(const LoneOp& before, double before_ns, const LoneOp& after) const;

 private:
  Roofs roofs_before(const LoneOp& op) const { return {run_, op.backend, op.on_device, op.threads}; }
  Roofs roofs_after(const LoneOp& op) const;
  double likely_bandwidth(const LoneOp& op, double call_ns) const;
  std::optional<double> arithmetic_slowdown(const LoneOp& op, const Roofs& from, const Roofs& to) const;
  std::optional<double> ns_from_roofs(const LoneOp& op) const;

  const model::Catalog& catalog_;
  const model::Run& run_;
  const ReachedBandwidths& reached_;
  model::Run other_;  // only its roofs
  std::string other_gpu_;
};

}  // namespace opscope::analyze
