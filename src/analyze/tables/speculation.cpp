// Speculative decoding: what was drafted and accepted, and what that gained.
#include "analyze/profile/context_facts.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {

Table speculation_table(const Profile& profile) {
  const bool has_several = profile.requests.speculation.size() + profile.catalog.draft_totals.size() > 1;
  const bool names_model =
      std::ranges::any_of(profile.catalog.draft_totals, [](auto& it) { return !it.model.empty(); });
  Table table{"speculation", "Speculation", {}, {}, {}};
  table.columns = {{"context", "context", Unit::kCount, has_several ? 3 : Column::kDataOnly},
                   {"model", "model", Unit::kText, has_several || names_model ? 2 : Column::kDataOnly},
                   {"drafted_tokens", "drafted", Unit::kCount},
                   {"accepted_tokens", "accepted", Unit::kCount},
                   {"acceptance", "acceptance", Unit::kShare},
                   {"drafts", "drafts", Unit::kCount, 4},
                   {"drafting_ns", "drafting", Unit::kTime, 1},
                   {"checking_ns", "checking", Unit::kTime, 1},
                   {"speedup", "speed-up", Unit::kNumber},
                   {"speedup_at_most", "speed-up at most", Unit::kNumber}};
  for (const auto& [number, drafts] : profile.requests.speculation) {
    const std::optional<Speculation::Gain> gain = drafts.gain();
    const double accepted = drafts.has_unknown_tokens ? NAN : static_cast<double>(drafts.accepted_tokens);
    table.rows.push_back(
        {whole(number), model_name(profile.catalog, context_numbered(profile, number)), drafts.drafted_tokens,
         whole(accepted), ratio(accepted, static_cast<double>(drafts.drafted_tokens)), drafts.drafts,
         drafts.drafting_ns, drafts.checking_ns, gain && !gain->is_upper_bound ? Cell(gain->speedup) : Cell(),
         gain && gain->is_upper_bound ? Cell(gain->speedup) : Cell()});
    if (gain && table.notes.empty())
      table.notes.emplace_back(
          gain->is_upper_bound && gain->speedup > 1
              ? "This run has too few batches without a draft to tell whether drafts pay; they may still lose. "
                "`opscope predict FILE --draft 0` "
                "estimates the rate without them, and `opscope diff` against a run without drafts measures it."
              : "The speed-up is of decoding, against this run's batches without a draft. Below 1, drafts cost more "
                "than they save.");
  }
  for (const model::DraftTotal& total : profile.catalog.draft_totals) {
    table.rows.push_back(
        {{},
         text_or_unknown(total.model),
         total.drafted_tokens,
         total.accepted_tokens,
         ratio(static_cast<double>(total.accepted_tokens), static_cast<double>(total.drafted_tokens))});
    table.rows.back().resize(table.columns.size());
  }
  return table;
}

Table draft_positions_table(const Profile& profile) {
  Table table{"draft_positions", "Acceptance by position in the draft", {}, {}, {}};
  table.columns = {{"context", "context", Unit::kCount,
                    profile.requests.speculation.size() > 1 ? Column::kAlways : Column::kDataOnly},
                   {"position", "position", Unit::kCount},
                   {"drafted_tokens", "drafted", Unit::kCount},
                   {"accepted_tokens", "accepted", Unit::kCount},
                   {"acceptance", "acceptance", Unit::kShareBar}};
  for (const auto& [number, drafts] : profile.requests.speculation) {
    for (size_t place = 0; place < drafts.positions.size() && !drafts.has_unknown_tokens; ++place) {
      const auto [drafted, accepted] = drafts.positions[place];
      table.rows.push_back({whole(number), whole(place + 1), drafted, accepted,
                            ratio(static_cast<double>(accepted), static_cast<double>(drafted))});
    }
  }
  table.rows_on_screen = 16;
  return table;
}

}  // namespace opscope::analyze
