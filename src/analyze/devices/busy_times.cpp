#include "analyze/devices/busy_times.h"

#include <utility>

namespace opscope::analyze {

void BusyTime::join() {
  std::ranges::sort(ranges_, {}, &model::TimeRange::from_ns);
  for (const model::TimeRange range : std::exchange(ranges_, {})) {
    if (ranges_.empty() || range.from_ns > ranges_.back().until_ns) ranges_.push_back(range);
    ranges_.back().until_ns = std::max(ranges_.back().until_ns, range.until_ns);
  }
}

int64_t BusyTime::length_ns() const {
  int64_t ns = 0;
  for (const model::TimeRange range : ranges_) ns += range.until_ns - range.from_ns;
  return ns;
}

BusyTimes times_in_splits(const model::Trace& trace) {
  BusyTimes times;
  for (const model::Split& split : trace.splits) {
    if (split.on_device) times[split.backend].add(trace.spans[split.span]);
  }
  for (auto& [backend, time] : times) time.join();
  return times;
}

BusyTimes times_in_ops(const model::Trace& trace, const model::Split& split) {
  BusyTimes times;
  for (const model::Span& op : trace.ops_of(split)) times[trace.groups[op.group()].backend].add(op);
  for (auto& [backend, time] : times) time.join();
  return times;
}

}  // namespace opscope::analyze
