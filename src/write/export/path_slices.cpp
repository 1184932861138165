#include "write/export/path_slices.h"

#include <numeric>

namespace opscope::write {

// The path has a lane for each of its parts, with a flow from each slice to the next. A wait's flow comes from the
// slice that the device waited for.
Slices PathLanes::slice(const analyze::Selection& selection, uint32_t first_lane, uint64_t& next_flow) {
  const model::Trace& trace = selection.trace;
  analyze::ShownPath path = analyze::shown_path_of(selection);
  Slices out;
  if (!path.has_several_devices) return out;
  std::vector<Slice> slices;
  std::map<std::string, uint32_t> labels;
  std::vector<std::pair<uint32_t, uint64_t>> flows;
  // `from` is the slice whose flow ends at this one. Returns this one's place, or kNone if it has no room.
  const auto add = [&](const analyze::PathStretch& stretch, const std::string& lane_name, const std::string& name,
                       uint32_t from) -> uint32_t {
    const uint32_t process = trace.tracks[trace.spans[selection.timeline.steps[stretch.step].span].track].process;
    const auto [lane, is_new] = lanes_.try_emplace({process, lane_name}, first_lane + out.new_lanes.size());
    if (is_new) out.new_lanes.push_back({lane->second, lane_name, process});
    const int64_t start_ns = std::max(stretch.start_ns, ends_ns_[lane->second]);
    if (start_ns >= stretch.end_ns) return model::kNone;
    ends_ns_[lane->second] = stretch.end_ns;
    const auto [label, is_new_label] = labels.try_emplace(name, out.labels.size());
    if (is_new_label) out.labels.push_back({name, "opscope.path", {}});
    slices.push_back({start_ns, stretch.end_ns - start_ns, label->second, lane->second});
    if (from != model::kNone) flows.emplace_back(from, slices.back().flow = next_flow++);
    return static_cast<uint32_t>(slices.size() - 1);
  };
  std::ranges::stable_sort(path.stretches, {}, &analyze::PathStretch::start_ns);
  std::vector<uint32_t> places;
  for (const analyze::PathStretch& stretch : path.stretches) {
    const bool follows = !places.empty() && (&stretch - 1)->step == stretch.step;
    places.push_back(add(stretch, "critical path: " + stretch.part.name(trace), stretch.part.name(trace),
                         follows ? places.back() : uint32_t{model::kNone}));
  }
  for (auto& [device, waits] : path.waits) {
    std::ranges::stable_sort(waits, {}, &analyze::PathStretch::start_ns);
    for (const analyze::PathStretch& wait : waits) {
      const auto after = std::ranges::upper_bound(path.stretches, wait.start_ns, {}, &analyze::PathStretch::start_ns) -
                         path.stretches.begin();
      add(wait, trace.strings[device] + " waits", "waits for " + wait.part.name(trace),
          after == 0 ? uint32_t{model::kNone} : places[static_cast<size_t>(after - 1)]);
    }
  }
  std::vector<uint32_t> order(slices.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](uint32_t place) { return slices[place].lane; });
  std::vector<uint32_t> sorted_place(slices.size());
  for (const uint32_t place : order) {
    sorted_place[place] = static_cast<uint32_t>(out.slices.size());
    out.slices.push_back(slices[place]);
  }
  for (const auto& [from, flow] : flows) out.launches.emplace(sorted_place[from], flow);
  return out;
}

}  // namespace opscope::write
