#include "read/capture/device/awaited_ends.h"

#include <algorithm>
#include <utility>

namespace opscope::read {
namespace {

bool saw_the_end(const model::Span& wait, const model::Span& submit) {
  constexpr int64_t kPromptNs = 200'000;
  constexpr int64_t kBlockedNs = 50'000;
  return wait.duration_ns > kBlockedNs || wait.start_ns - submit.end_ns() < kPromptNs;
}

}  // namespace

const std::vector<int64_t>* stamps_of(const QueueEvent& event, const DeviceRecords& records) {
  return event.stamped ? records.stamps_of(event.stamped->ticket, event.stamped->start_stamped) : nullptr;
}

AwaitedEnds::AwaitedEnds(const std::vector<QueueEvent>& events, const DeviceRecords& records,
                         const DeviceClocks& clocks, const model::Trace& trace) {
  struct Open {
    const QueueEvent* split = nullptr;
    int64_t copied_bytes = 0;
  };
  std::map<uint64_t, Open> open_of_queue;
  for (const QueueEvent& event : events) {
    const model::Span& span = trace.spans[event.span];
    Open& open = open_of_queue[event.queue];
    if (span.kind == model::SpanKind::kSplit) open = {&event, 0};
    if (span.kind == model::SpanKind::kCopy) open.copied_bytes += trace.copies[span.subject].bytes;
    if (span.kind != model::SpanKind::kWait) continue;
    const QueueEvent* split = std::exchange(open.split, nullptr);
    if (!split || !split->stamped || !saw_the_end(span, trace.spans[split->span])) continue;
    if (const auto* stamps = stamps_of(*split, records)) {
      const int64_t end = (*stamps)[capture::stamp::kEnd];
      lags_ns_[{event.queue, open.copied_bytes}].push_back(span.end_ns() - end -
                                                           clocks.at(split->stamped->device).offset_ns(end));
    } else {
      waits_[split->span] = {span.end_ns(), event.queue, open.copied_bytes};
    }
  }
  for (auto& [bytes, lags_ns] : lags_ns_) std::ranges::sort(lags_ns);
}

std::optional<int64_t> AwaitedEnds::of(uint32_t split_span) const {
  const auto found = waits_.find(split_span);
  if (found == waits_.end()) return std::nullopt;
  const Wait& wait = found->second;
  const auto lags_ns = lags_ns_.find({wait.queue, wait.copied_bytes});
  if (lags_ns == lags_ns_.end()) return wait.end_ns - wait.copied_bytes / kFastLinkBytesPerNs;
  return wait.end_ns - std::max<int64_t>(lags_ns->second[lags_ns->second.size() / 2], 0);
}

}  // namespace opscope::read
