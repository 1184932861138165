#include "analyze/layout/layout.h"

namespace opscope::analyze {

LanePacker::Place LanePacker::place(int64_t start_ns, int64_t end_ns, uint32_t first_lane) {
  for (uint32_t lane = first_lane; lane < kNestingLanes; ++lane) {
    auto& [open_ends_ns, latest_start_ns] = nesting_[lane];
    if (start_ns < latest_start_ns) continue;
    latest_start_ns = start_ns;
    while (!open_ends_ns.empty() && open_ends_ns.back() <= start_ns) open_ends_ns.pop_back();
    if (!open_ends_ns.empty() && open_ends_ns.back() < end_ns) continue;
    open_ends_ns.push_back(end_ns);
    return {lane, static_cast<uint32_t>(open_ends_ns.size() - 1)};
  }
  const bool reuses = !busy_.empty() && busy_.top().first <= start_ns;
  const uint32_t lane = reuses ? busy_.top().second : kNestingLanes + static_cast<uint32_t>(busy_.size());
  if (reuses) busy_.pop();
  busy_.emplace(end_ns, lane);
  return {lane, 0};
}

std::vector<uint32_t> Layout::place(const model::Trace& piece, std::vector<ShownSpan>& spans) {
  const std::vector<uint32_t> track_numbers = tracks.add(piece);
  const auto band_of = [&](const ShownSpan& shown) {
    return std::pair(track_numbers[shown.span->track], keeps_levels_apart_ ? shown.level : Level::kOutline);
  };
  std::map<std::pair<uint32_t, Level>, std::vector<uint32_t>> of_band;
  for (uint32_t index = 0; index < spans.size(); ++index) of_band[band_of(spans[index])].push_back(index);

  std::map<uint32_t, std::vector<uint32_t>> of_lane;
  const auto order = [&](uint32_t index) {
    return std::pair(spans[index].span->start_ns, -spans[index].span->duration_ns);
  };
  for (auto& [key, members] : of_band) {
    if (!std::ranges::is_sorted(members, {}, order)) std::ranges::stable_sort(members, {}, order);
    Band& band = bands_[key];
    for (const uint32_t index : members) {
      ShownSpan& shown = spans[index];
      const ShownSpan* parent = shown.parent == model::kNone ? nullptr : &spans[shown.parent];
      const bool follows_parent = parent && parent->lane != model::kNone && band_of(*parent) == key;
      const auto [number, depth] = band.packer.place(shown.span->start_ns, shown.span->end_ns(),
                                                     follows_parent ? lanes[parent->lane].number : 0);
      while (band.lanes.size() <= number) {
        lanes.push_back({key.first, key.second, static_cast<uint32_t>(band.lanes.size())});
        band.lanes.push_back(static_cast<uint32_t>(lanes.size() - 1));
      }
      shown.lane = band.lanes[number];
      shown.depth = depth;
      of_lane[shown.lane].push_back(index);
    }
  }
  std::vector<uint32_t> places;
  places.reserve(spans.size());
  for (const auto& [lane, members] : of_lane) places.insert(places.end(), members.begin(), members.end());
  return places;
}

}  // namespace opscope::analyze
