#include "analyze/devices/shown_path.h"

#include "analyze/devices/busy_times.h"

namespace opscope::analyze {
namespace {

// The gaps between one device's kernels are too many and too short to show.
constexpr int64_t kShortestShownGapNs = 3'000;

void append(const PathStretch& stretch, std::vector<PathStretch>& list) {
  if (stretch.duration_ns() <= 0) return;
  const bool follows = !list.empty() && list.back().step == stretch.step && list.back().end_ns == stretch.start_ns;
  const bool is_brief_gap = stretch.part.kind == PathPart::Kind::kLaunch && stretch.duration_ns() < kShortestShownGapNs;
  if (follows && (list.back().part == stretch.part || is_brief_gap)) {
    list.back().end_ns = stretch.end_ns;
  } else if (follows || !is_brief_gap || list.empty() || list.back().step != stretch.step) {
    list.push_back(stretch);
  }
}

void add_waits(const PathStretch& stretch, model::StringId device, const BusyTime& busy, ShownPath& shown) {
  busy.for_each_gap(stretch, [&](int64_t from_ns, int64_t until_ns) {
    if (until_ns - from_ns >= kShortestShownGapNs)
      append({from_ns, until_ns, stretch.part, stretch.work, stretch.step}, shown.waits[device]);
  });
}

// The devices of each tensor split, as far as a sample of it in this piece tells.
std::map<model::StringId, std::set<model::StringId>> members_of_backends(const model::Trace& trace) {
  std::map<model::StringId, std::set<model::StringId>> members;
  for (const model::Split& split : trace.splits) {
    if (!split.has_parallel_ops || members.contains(split.backend)) continue;
    for (const model::Span& op : trace.ops_of(split)) members[split.backend].insert(trace.groups[op.group()].backend);
  }
  return members;
}

}  // namespace

ShownPath shown_path_of(const Selection& selection) {
  const model::Trace& trace = selection.trace;
  const BusyTimes in_splits = times_in_splits(trace);
  auto members = members_of_backends(trace);
  ShownPath shown{{}, {}, in_splits.size() > 1};
  for (const auto& [backend, busy] : in_splits) {
    if (members.try_emplace(backend, std::set{backend}).first->second.size() > 1) shown.has_several_devices = true;
  }
  for (const PathStretch& stretch : critical_path_of(trace, selection.timeline)) {
    if (selection.stage_of_step[stretch.step] == model::kNone ||
        !selection.filter.window().touches(stretch.start_ns, stretch.end_ns))
      continue;
    for (const auto& [backend, busy] : in_splits) {
      for (const model::StringId device : members[backend]) add_waits(stretch, device, busy, shown);
    }
    const model::Split* split =
        stretch.part.kind == PathPart::Kind::kDevice ? &trace.splits[stretch.work->split()] : nullptr;
    if (!split || !split->has_parallel_ops || members[split->backend].size() == 1) {
      append(stretch, shown.stretches);
      continue;
    }
    const BusyTimes in_ops = times_in_ops(trace, *split);
    for (const PathStretch& inner : path_within(trace, *split)) {
      const PathStretch cut{std::max(inner.start_ns, stretch.start_ns), std::min(inner.end_ns, stretch.end_ns),
                            inner.part, inner.work, stretch.step};
      if (cut.duration_ns() <= 0) continue;
      append(cut, shown.stretches);
      for (const auto& [device, busy] : in_ops) add_waits(cut, device, busy, shown);
    }
  }
  return shown;
}

}  // namespace opscope::analyze
