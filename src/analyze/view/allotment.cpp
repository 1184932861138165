#include "analyze/view/allotment.h"

namespace opscope::analyze {
namespace {

constexpr size_t kLeastSpreadPieces = 32;

std::vector<int64_t> starts_of_notable_steps(const Profile& profile) {
  std::vector<int64_t> starts_ns;
  for (const Stage& stage : profile.stages) {
    if (stage.steps.count() == 0) continue;
    starts_ns.push_back(stage.steps.first_start_ns);
    starts_ns.push_back(std::ranges::max_element(stage.steps.slowest.items(), {}, &StepSample::duration_ns)->start_ns);
  }
  std::ranges::sort(starts_ns);
  return starts_ns;
}

}  // namespace

Allotment::Allotment(const Profile& profile, size_t max_spans) : is_chosen(profile.pieces.size()) {
  size_t outline_spans = 0;
  for (const PieceOutline& piece : profile.pieces) {
    outline_spans += piece.outline_spans;
    all_spans += piece.outline_spans + piece.detail_spans;
  }
  keeps_outline = outline_spans <= max_spans / 2;
  room = max_spans - (keeps_outline ? outline_spans : 0);

  // Twice as many as would fill the room, since pieces differ in size.
  const auto demand = static_cast<double>(all_spans - (keeps_outline ? outline_spans : 0));
  const double share_of_pieces = std::max(2 * static_cast<double>(room) / std::max(demand, 1.0),
                                          double{kLeastSpreadPieces} / static_cast<double>(profile.pieces.size()));
  const std::vector<int64_t> notable_ns = starts_of_notable_steps(profile);
  double credit = 0;
  for (size_t number = 0; number < is_chosen.size(); ++number) {
    const PieceOutline& piece = profile.pieces[number];
    if (demand_of(piece) == 0) continue;
    const auto notable = std::ranges::lower_bound(notable_ns, piece.time.from_ns);
    const bool is_due = (credit += share_of_pieces) >= 1;
    if (is_due) credit -= 1;
    is_chosen[number] = is_due || (notable != notable_ns.end() && *notable <= piece.time.until_ns);
    if (is_chosen[number]) chosen_demand += demand_of(piece);
  }
}

}  // namespace opscope::analyze
