#include "read/capture/events/contexts.h"

#include <algorithm>
#include <utility>

#include "capture/event_records.h"

namespace opscope::read {

using namespace capture;

Contexts::Contexts(const RecordedProcess& process, model::Trace& trace) {
  std::vector<ContextInfo> infos;
  process.for_each_event(RecordSet<ContextInfo>(), [&](const ContextInfo& info) { infos.push_back(info); });
  std::ranges::stable_sort(infos, {}, &ContextInfo::time);
  std::map<uint64_t, const ContextInfo*> latest;
  for (const ContextInfo& info : infos) {
    const ContextInfo*& earlier = latest[info.context];
    if (earlier && info.repeats(*earlier)) continue;
    const model::ContextId index =
        trace.contexts.add({process.index, std::string(info.model), static_cast<int64_t>(info.model_bytes), info.layers,
                            info.context_tokens, info.batch_tokens, info.microbatch_tokens,
                            process.serial_of(info.context, info.time), info.sequences});
    // One that was not seen being made was there before the recording began.
    const Ticks since = std::exchange(earlier, &info) || info.created ? info.time : 0;
    since_[{info.context, since}] = index;
    if (info.memory != 0) since_[{info.memory, since}] = index;
  }
  process.for_each_event(RecordSet<Mark>(), [&](const Mark& mark) {
    const uint32_t context = find(mark.handle, mark.time);
    if (mark.kind > MarkKind::kProgress || (context == model::kNone && mark.kind != MarkKind::kProgress)) return;
    trace.marks.push_back({process.clock.ns(mark.time), static_cast<model::MarkKind>(mark.kind), context});
  });
}

uint32_t Contexts::find(uint64_t handle, Ticks time) const {
  const auto after = since_.upper_bound({handle, time});
  if (after == since_.begin() || std::prev(after)->first.first != handle) return model::kNone;
  return std::prev(after)->second;
}

}  // namespace opscope::read
