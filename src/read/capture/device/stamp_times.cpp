#include "read/capture/device/stamp_times.h"

#include <algorithm>
#include <numeric>

#include "read/capture/device/stream_order.h"

namespace opscope::read {
namespace {

using namespace capture;

// A split's end stamp follows its last op's directly.
std::vector<int64_t> last_turnarounds_ns(const DeviceRecords& records) {
  std::vector<int64_t> turnarounds_ns;
  for (const auto& [ticket, launches] : records.launch_steps) {
    if (const auto* stamps = records.stamps_of(ticket))
      turnarounds_ns.push_back((*stamps)[stamp::kEnd] - stamps->back());
  }
  return turnarounds_ns;
}

}  // namespace

// A mean, since a stream stalls briefly every few launches, and the ops' intervals hold those stalls too.
int64_t usual_turnaround_ns(std::vector<int64_t> measured_ns) {
  // In a longer one, the device was waiting for the host.
  constexpr int64_t kLongestNs = 2'500;
  std::erase_if(measured_ns, [](int64_t ns) { return ns < 0; });
  if (measured_ns.empty()) return 0;
  std::erase_if(measured_ns, [](int64_t ns) { return ns > kLongestNs; });
  if (measured_ns.empty()) return kLongestNs;
  return std::reduce(measured_ns.begin(), measured_ns.end()) / std::ssize(measured_ns);
}

StampTimes::StampTimes(const TickClock& clock, const DeviceRecords& records)
    : clock_(clock), records_(records), turnaround_ns_(usual_turnaround_ns(last_turnarounds_ns(records))) {}

std::optional<std::vector<Interval>> StampTimes::of_ops(const DeviceSplit& stamped, const std::vector<int64_t>& stamps,
                                                        const model::Span& split,
                                                        const std::vector<StampedOp>& ops) const {
  const auto later_graphs = static_cast<size_t>(std::ranges::count(ops, true, &StampedOp::opens_later_graph));
  if (stamps.size() != stamp::kFirstOpEnd + ops.size() + later_graphs) return std::nullopt;
  const int64_t start = stamps[stamp::kStart];
  const auto outside = [&](int64_t value) { return value < start || value > stamps[stamp::kEnd]; };
  if (std::any_of(stamps.begin() + stamp::kOpsStart, stamps.end(), outside)) return std::nullopt;

  const bool chained = stamped.timing == OpTiming::kChainedStamps;
  const auto steps = records_.launch_steps.find(stamped.ticket);
  const bool has_launch_times = chained && steps != records_.launch_steps.end() && steps->second.size() == ops.size();
  Ticks launched = stamped.submitted;
  size_t slot = stamp::kOpsStart;
  const auto next_stamp_ns = [&] { return split.start_ns + stamps[slot++] - start; };
  StreamOrder order(next_stamp_ns());
  std::vector<Interval> intervals;
  for (size_t op = 0; op < ops.size(); ++op) {
    if (ops[op].opens_later_graph) order.ended(0, next_stamp_ns());
    const int64_t written_ns = next_stamp_ns();
    const int64_t previous_ns = order.ready_ns(ops[op].stream, written_ns);
    // Side stamps do not wait for each other, so two that are close may swap.
    const int64_t stamp_ns = std::max(written_ns, previous_ns);
    int64_t start_ns = previous_ns;
    int64_t end_ns = stamp_ns;
    if (has_launch_times) {
      // A device that has caught up with the host idles until the next launch.
      launched += steps->second[op];
      start_ns = std::clamp(clock_.ns(launched), previous_ns, stamp_ns);
    }
    if (chained) {
      // The interval holds one turnaround for the stamp. Each kernel also waits for its turn, which against
      // CUPTI's times averages three quarters of a turnaround; the rest is the stamp's own running time.
      const int64_t excess_ns = turnaround_ns_ + ops[op].kernels * turnaround_ns_ * 3 / 4;
      end_ns = std::max(end_ns - excess_ns, start_ns + (end_ns - start_ns) / 4);
    }
    order.ended(ops[op].stream, stamp_ns);
    intervals.push_back({start_ns, end_ns});
  }
  return intervals;
}

int64_t on_host_clock(const std::vector<int64_t>& stamps, size_t position, const model::Span& split) {
  return split.start_ns + std::clamp<int64_t>(stamps[position] - stamps[stamp::kStart], 0, split.duration_ns);
}

std::vector<Interval> times_of_launches(const std::vector<int64_t>& stamps, const Plan& plan,
                                        const model::Span& split) {
  std::vector<Interval> intervals;
  int64_t latest_end_ns = split.start_ns;
  for (size_t i = 0; i < plan.launches.size(); ++i) {
    // A stamp at the top of the pipe need not wait for a barrier.
    const int64_t earliest_ns = plan.launches[i].after_barrier ? latest_end_ns : split.start_ns;
    intervals.push_back({std::max(on_host_clock(stamps, stamp::kOpsStart + 2 * i, split), earliest_ns),
                         on_host_clock(stamps, stamp::kOpsStart + 2 * i + 1, split)});
    latest_end_ns = std::max(latest_end_ns, intervals.back().end_ns);
  }
  return intervals;
}

}  // namespace opscope::read
