#include "analyze/summing/filtered_run.h"

#include "analyze/summing/make_profile.h"

namespace opscope::analyze {

model::Weight WeighedPiece::weight_of(const model::Span& op, const model::Split& split) const {
  model::Weight weight = split.weight;
  if (const int64_t cold_ns = selection.cold_calls.ns_of(op); cold_ns > 0)
    weight.time *= 1 - static_cast<double>(cold_ns) / static_cast<double>(op.duration_ns);
  const uint32_t cohort = selection.cohort_of(split);
  if (cohort == model::kNone) return weight;
  const model::Weight of_cohort = profile.cohort_weights[profile.pieces[number].cohorts[cohort]];
  return {weight.calls * of_cohort.calls, weight.time * of_cohort.time, of_cohort.size};
}

Profile FilteredRun::sum_up(const Wanted& wanted) const { return make_profile(source, filter, wanted); }

void FilteredRun::revisit(const Profile& profile, const std::function<Decoding(size_t number)>& decoding,
                          const Visit& visit) const {
  // It knows every context's number already, so pieces may be passed over.
  TimelineBuilder timelines = profile.timelines;
  const auto start = [&](const Selection& selection, size_t number) -> std::function<void()> {
    return [&, number] { visit({selection, profile, number, decoding(number) == Decoding::kSpansAndOps}); };
  };
  // Visiting takes longer than decoding, so it is enough to have one piece ready.
  work_through(source, profile.filter, timelines, {decoding, start, 2});
}

void FilteredRun::revisit(const Profile& profile, const Visit& visit) const {
  revisit(
      profile, [](size_t /*number*/) { return Decoding::kSpansAndOps; }, visit);
}

}  // namespace opscope::analyze
