#include "write/export/worker_slices.h"

#include <fmt/format.h>

namespace opscope::write {

// A thread may also wait at a barrier within the op, but all its work is drawn from the op's start.
Slices WorkerLanes::slice(const analyze::Selection& selection, uint32_t first_new_lane) {
  const model::Trace& trace = selection.trace;
  Slices out;
  std::map<uint32_t, uint32_t> labels;  // by group
  selection.for_each_op([&](const model::Span& op, const model::Split& split) {
    const std::span<const model::ThreadTime> times = trace.threads_of(split, op);
    if (times.size() < 2) return;
    const auto [label, is_new_label] = labels.try_emplace(op.group(), out.labels.size());
    if (is_new_label) {
      const model::OpGroup& group = trace.groups[op.group()];
      out.labels.push_back(
          {analyze::op_name(trace, group), "opscope.worker", {{"tensor", analyze::tensor_name(trace, group)}}});
    }
    const model::Track& leader = trace.tracks[op.track];
    for (uint32_t thread = 0; thread < times.size(); ++thread) {
      const auto [lane, is_new] = lanes_.try_emplace({leader.process, trace.strings[leader.name], thread},
                                                     first_new_lane + out.new_lanes.size());
      if (is_new)
        out.new_lanes.push_back(
            {lane->second, fmt::format("{}: worker {}", trace.strings[leader.name], thread), leader.process});
      const int64_t work_ns =
          std::llround(std::min<double>(times[thread].work_ns, static_cast<double>(op.duration_ns)));
      out.slices.push_back({op.start_ns, work_ns, label->second, lane->second});
    }
  });
  std::ranges::stable_sort(out.slices, {}, &Slice::lane);
  return out;
}

}  // namespace opscope::write
