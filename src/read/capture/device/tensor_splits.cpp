#include "read/capture/device/tensor_splits.h"

#include <algorithm>
#include <utility>

namespace opscope::read {
namespace {

// What to add to each device's clock, for all of one split. Each device was launched its parts in the same way, so the
// part that it began soonest after the launch aligns the devices with each other better than the run's clock does.
std::map<uint32_t, int64_t> offsets_for(std::span<const QueuedPart> parts, bool were_idle, const TickClock& host,
                                        const DeviceRecords& records, const DeviceClocks& clocks) {
  constexpr int64_t kLeastLaunchNs = 4'000;
  // Further from the run's clock than this, an earlier split kept the device busy at every launch.
  constexpr int64_t kMostLaunchNs = 150'000;
  std::map<uint32_t, std::pair<int64_t, int64_t>> least_and_usual_ns;
  for (const QueuedPart& part : parts) {
    const std::vector<int64_t>* stamps = part.is_all_reduce ? nullptr : stamps_of(part, records);
    if (!stamps) continue;
    const int64_t start = (*stamps)[capture::stamp::kStart];
    const uint32_t device = part.stamped->device;
    int64_t& least_ns =
        least_and_usual_ns.try_emplace(device, INT64_MIN, clocks.at(device).offset_ns(start)).first->second.first;
    least_ns = std::max(least_ns, host.ns(part.stamped->submitted) - start);
  }
  std::map<uint32_t, int64_t> offsets_ns;
  for (const auto& [device, both] : least_and_usual_ns) {
    const auto [least_ns, usual_ns] = both;
    offsets_ns[device] = !were_idle && usual_ns > least_ns + kMostLaunchNs
                             ? usual_ns
                             : std::clamp(usual_ns, least_ns, least_ns + kLeastLaunchNs);
  }
  // The stamp after an all-reduce was launched once that was queued. This bound holds if a launch above was held up.
  for (const QueuedPart& part : parts) {
    const std::vector<int64_t>* stamps = part.is_all_reduce ? stamps_of(part, records) : nullptr;
    if (const auto offset_ns = stamps ? offsets_ns.find(part.stamped->device) : offsets_ns.end();
        offset_ns != offsets_ns.end())
      offset_ns->second = std::max(offset_ns->second, part.span.end_ns() - (*stamps)[capture::stamp::kEnd]);
  }
  return offsets_ns;
}

// Without a stamp of its own, an all-reduce has ended when its device begins the next part. The time for which the host
// had not yet submitted that part is no part of it.
void end_at_next_parts(std::span<QueuedPart> parts, const TickClock& host) {
  std::map<uint64_t, model::Span*> open;  // by queue
  for (QueuedPart& part : parts) {
    if (part.is_all_reduce) {
      open[part.queue] = part.span.method == model::Method::kInferred ? &part.span : nullptr;
    } else if (model::Span* all_reduce = std::exchange(open[part.queue], nullptr); all_reduce && part.stamped) {
      const int64_t queued_ns = std::max(host.ns(part.stamped->submitted), all_reduce->end_ns());
      all_reduce->duration_ns += std::max<int64_t>(part.span.start_ns - queued_ns, 0);
    }
  }
}

}  // namespace

const std::vector<int64_t>* stamps_of(const QueuedPart& part, const DeviceRecords& records) {
  return part.stamped ? records.stamps_of(part.stamped->ticket) : nullptr;
}

std::optional<Interval> place_parts(std::span<QueuedPart> parts, bool were_idle, const TickClock& host,
                                    const DeviceRecords& records, const DeviceClocks& clocks) {
  const std::map<uint32_t, int64_t> offsets_ns = offsets_for(parts, were_idle, host, records, clocks);
  Interval whole{INT64_MAX, 0};
  int64_t parts_end_ns = 0;
  for (QueuedPart& part : parts) {
    model::Span& span = part.span;
    const std::vector<int64_t>* stamps = stamps_of(part, records);
    const auto offset_ns = stamps ? offsets_ns.find(part.stamped->device) : offsets_ns.end();
    const bool is_stamped = offset_ns != offsets_ns.end();
    if (!is_stamped && !part.is_all_reduce) {
      if (part.stamped) return std::nullopt;
      continue;
    }
    // The limit keeps the times of a damaged file within range.
    const auto stamp_ns = [&](uint32_t slot) {
      return std::clamp((*stamps)[slot] + offset_ns->second, span.start_ns,
                        span.start_ns + int64_t{1'000'000'000'000'000});
    };
    const int64_t start_ns =
        part.is_all_reduce ? std::max(span.start_ns, parts_end_ns) : stamp_ns(capture::stamp::kStart);
    const int64_t end_ns = is_stamped ? stamp_ns(capture::stamp::kEnd) : span.end_ns();
    // A device that a fallback passes by may be done before the last has arrived.
    span.start_ns = is_stamped ? std::min(start_ns, end_ns) : start_ns;
    span.duration_ns = std::max<int64_t>(end_ns - span.start_ns, 0);
    span.method = is_stamped ? model::Method::kDeviceStamps : model::Method::kInferred;
    if (!part.is_all_reduce) parts_end_ns = std::max(parts_end_ns, span.end_ns());
    whole = {std::min(whole.start_ns, span.start_ns), std::max(whole.end_ns, span.end_ns())};
  }
  end_at_next_parts(parts, host);
  return offsets_ns.empty() || whole.start_ns > whole.end_ns ? std::nullopt : std::optional(whole);
}

model::Graph graph_of_all_reduce(const model::Graph& share, model::Strings& strings) {
  model::Tensor result = share.tensors[share.node_count - 1];
  result.sources.fill(model::kNone);
  result.view_source = model::kNone;
  result.parameters = {};
  result.op_id = 0;
  result.is_view = result.skipped = false;
  model::Tensor sum = result;
  sum.op = sum.op_class = strings.intern(model::kAllReduce);
  sum.sources[0] = 1;
  result.op = result.op_class = strings.intern("NONE");
  result.is_view = true;
  return {{sum, result}, 1};
}

}  // namespace opscope::read
