#include "analyze/predict/scaling.h"

namespace opscope::analyze {
namespace {

namespace roof = model::roof;

// The least that a kernel takes on a GPU, and an op with its barrier on a CPU.
double least_ns_of(const LoneOp& op) { return op.on_device ? 1'500 : 500; }

// A GPU computes while it waits for memory, so the longer of the two nearly hides the shorter. They are added as a norm
// with this power. A kernel that reaches 60% of the bandwidth then gains only 6% from memory that is 45% faster.
constexpr double kOverlapOnDevice = 3;

// What `opscope peak` reaches of a datasheet's figures.
constexpr double kDatasheetBandwidthShare = 0.9;
constexpr double kDatasheetArithmeticShare = 0.7;

// A GPU multiplies a batch by weights in several kernels, which together take about this long however small it is.
constexpr double kFixedNsOfGpuBatchProduct = 18'000;

// The part of a call's time that neither its bytes nor its arithmetic change.
double fixed_ns_of(const LoneOp& before, double before_ns, const LoneOp& after) {
  constexpr double kMostFixedShare = 0.8;
  const bool is_batch_product = before.on_device && before.multiplies_weights &&
                                !is_like_matrix_times_vector(before.cost.value_or(Cost())) &&
                                !is_like_matrix_times_vector(after.cost.value_or(Cost()));
  return is_batch_product ? std::min(kFixedNsOfGpuBatchProduct, kMostFixedShare * before_ns)
                          : std::min(least_ns_of(before), before_ns);
}

}  // namespace

Scaling::Scaling(const model::Catalog& catalog, const model::Run& run, const ReachedBandwidths& reached,
                 const OtherHardware* other)
    : catalog_(catalog), run_(run), reached_(reached) {
  for (model::Roof given : other ? other->roofs : std::vector<model::Roof>()) {
    if (other->is_from_datasheet)
      given.per_second *= given.is_bandwidth() ? kDatasheetBandwidthShare : kDatasheetArithmeticShare;
    if (given.device != "CPU" && other_gpu_.empty()) other_gpu_ = given.device;
    other_.roofs.push_back(given);
  }
}

bool Scaling::replaces_hardware_of(const LoneOp& op) const {
  return op.on_device ? !other_gpu_.empty() : Roofs(other_, "CPU", false, 0).rate(roof::kMemory).has_value();
}

// Another processor is taken to be used with all its cores, unless the run's own was not.
Roofs Scaling::roofs_after(const LoneOp& op) const {
  if (!replaces_hardware_of(op)) return roofs_before(op);
  return {other_, op.on_device ? other_gpu_ : "CPU", op.on_device,
          2 * int64_t{op.threads} >= run_.cores ? 0 : op.threads};
}

// On the same hardware, the roof only says how much of an op's time its bytes take. Without one, the run's fastest
// product stands in for it. Attention in a short context moves so few bytes that its own time says nothing of the roof.
double Scaling::likely_bandwidth(const LoneOp& op, double call_ns) const {
  constexpr double kShareOfFastProduct = 0.6;
  constexpr double kShareOfOtherOp = 0.1;
  const Cost cost = op.cost.value_or(Cost());
  const double own = 1e9 * std::max(cost.bytes(), 1.0) / std::max(call_ns, 1.0);
  if (op.multiplies_weights && is_like_matrix_times_vector(cost)) return own / kShareOfFastProduct;
  const auto reached = reached_.find(op.backend);
  return std::max(own / kShareOfOtherOp, reached == reached_.end() ? 0 : reached->second / kShareOfFastProduct);
}

// In the op's own kind of arithmetic, or else the nearest that both have a roof for: datasheets often lack int8.
std::optional<double> Scaling::arithmetic_slowdown(const LoneOp& op, const Roofs& from, const Roofs& to) const {
  const bool is_plain = op.on_device && op.cost && is_like_matrix_times_vector(*op.cost);
  const std::string_view own = is_plain ? roof::kF32 : arithmetic_of(catalog_, op.group, from);
  for (const std::string_view kind : {own, roof::kF16, roof::kF32}) {
    if (const auto before = from.rate(kind), after = to.rate(kind); before && after) return *before / *after;
    if (is_plain) break;
  }
  return std::nullopt;
}

// For an op that has no recorded time on this kind of backend. The shares are those that ggml's kernels usually reach.
std::optional<double> Scaling::ns_from_roofs(const LoneOp& op) const {
  const Roofs roofs = roofs_after(op);
  const std::optional<double> bandwidth = roofs.rate(roof::kMemory);
  std::optional<double> rate = roofs.rate(arithmetic_of(catalog_, op.group, roofs));
  if (!rate) rate = roofs.rate(roof::kF16);
  if (!op.cost || !bandwidth || (!rate && !is_like_matrix_times_vector(*op.cost))) return std::nullopt;
  const double bandwidth_share = op.on_device ? 0.5 : 0.7;
  constexpr double kArithmeticShare = 0.2;
  return least_ns_of(op) + 1e9 * std::max(op.cost->bytes() / (bandwidth_share * *bandwidth),
                                          rate ? op.cost->flops / (kArithmeticShare * *rate) : 0);
}

std::optional<double> Scaling::ns_of(const LoneOp& before, double before_ns, const LoneOp& after) const {
  if (before.on_device != after.on_device) return ns_from_roofs(after);
  const Roofs from = roofs_before(before);
  const Roofs to = roofs_after(after);
  if (!before.cost || !after.cost) return std::nullopt;
  std::optional<double> from_bandwidth = from.rate(roof::kMemory);
  std::optional<double> to_bandwidth = to.rate(roof::kMemory);
  if (!from_bandwidth && !replaces_hardware_of(after))
    from_bandwidth = to_bandwidth = likely_bandwidth(before, before_ns);
  if (!from_bandwidth || !to_bandwidth) return std::nullopt;
  const std::optional<double> slowdown = arithmetic_slowdown(after, from, to);
  if (!slowdown && replaces_hardware_of(after) && after.multiplies_weights && !is_like_matrix_times_vector(*after.cost))
    return std::nullopt;
  const double fixed_ns = fixed_ns_of(before, before_ns, after);
  const double moving_ns = std::min(1e9 * before.cost->bytes() / *from_bandwidth, before_ns - fixed_ns);
  const double new_moving_ns =
      moving_ns * after.cost->bytes() / std::max(before.cost->bytes(), 1.0) * *from_bandwidth / *to_bandwidth;
  double growth = before.cost->flops > 0 ? after.cost->flops / before.cost->flops
                                         : after.cost->bytes() / std::max(before.cost->bytes(), 1.0);
  // A product unpacks its weights once for all tokens. And a GPU's small op leaves most of the chip idle, so more work
  // hardly lengthens it.
  if (is_like_matrix_times_vector(*before.cost) && (after.multiplies_weights || after.on_device))
    growth = std::pow(growth, after.on_device ? 0.4 : 0.7);
  const double power = before.on_device ? kOverlapOnDevice : 1;
  const double rest_ns = std::pow(std::pow(before_ns - fixed_ns, power) - std::pow(moving_ns, power), 1 / power);
  const double new_rest_ns = rest_ns * growth * slowdown.value_or(1);
  const double ns = fixed_ns + std::pow(std::pow(new_moving_ns, power) + std::pow(new_rest_ns, power), 1 / power);
  // A GPU's attention in a short context is nearly all latency, which does not grow with the context. At most, it gets
  // a slower kernel and moves its new bytes at a third of the roof.
  const bool is_all_latency = before.on_device && !before.multiplies_weights &&
                              is_like_matrix_times_vector(*after.cost) && moving_ns < 0.1 * before_ns;
  return is_all_latency ? std::min(ns, 1.5 * before_ns * slowdown.value_or(1) + 3 * new_moving_ns) : ns;
}

}  // namespace opscope::analyze
