#include "analyze/devices/device_sums.h"

#include "analyze/devices/busy_times.h"

namespace opscope::analyze {
namespace {

void add_parallel_times(const Selection& selection, const model::Split& split, DeviceSums::OfStage& sums) {
  const model::Trace& trace = selection.trace;
  const std::vector<PathStretch> path = path_within(trace, split);
  for (const auto& [device, busy] : times_in_ops(trace, split)) {
    ParallelTimes& times = sums.parallel[{selection.cohort_of(split), split.backend, device}];
    times.overlap_ns -= static_cast<double>(busy.length_ns());
    for (const model::Span& op : trace.ops_of(split))
      times.overlap_ns += trace.groups[op.group()].backend == device ? static_cast<double>(op.duration_ns) : 0;
    for (const PathStretch& stretch : path) {
      // A sample's own launch gaps are longer than usual, so those are worked out from what is left of all splits.
      if (stretch.part.kind == PathPart::Kind::kLaunch) continue;
      busy.for_each_gap(stretch, [&](int64_t from_ns, int64_t until_ns) {
        times.waited_ns[stretch.part] += static_cast<double>(selection.filter.clipped_ns(from_ns, until_ns));
      });
    }
  }
}

}  // namespace

DeviceSums::DeviceSums(const Selection& selection) {
  const model::Trace& trace = selection.trace;
  const std::vector<PathStretch> path = critical_path_of(trace, selection.timeline);
  if (path.empty()) return;
  const BusyTimes in_splits = times_in_splits(trace);
  for (const PathStretch& stretch : path) {
    const uint32_t stage = selection.stage_of_step[stretch.step];
    const auto length_ns = static_cast<double>(selection.filter.clipped_ns(stretch.start_ns, stretch.end_ns));
    if (stage == model::kNone || length_ns == 0) continue;
    OfStage& sums = stages[stage];
    sums.path_ns[stretch.part] += length_ns;
    for (const auto& [backend, busy] : in_splits) {
      double idle_ns = 0;
      busy.for_each_gap(stretch, [&](int64_t from_ns, int64_t until_ns) {
        idle_ns += static_cast<double>(selection.filter.clipped_ns(from_ns, until_ns));
      });
      SplitTimes& times = sums.backends[backend];
      times.in_splits_ns += length_ns - idle_ns;
      if (idle_ns > 0) times.waited_ns[stretch.part] += idle_ns;
    }
  }
  for (const model::Split& split : trace.splits) {
    if (split.has_parallel_ops && selection.stage_of(split) != model::kNone)
      add_parallel_times(selection, split, stages[selection.stage_of(split)]);
  }
}

}  // namespace opscope::analyze
