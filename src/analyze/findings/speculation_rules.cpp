// Drafts that cost more than they save.
#include "analyze/findings/rule.h"

namespace opscope::analyze {
namespace {

// How many positions of a draft are accepted at least half of the times that they are drafted.
size_t useful_length_of(const Speculation& drafts) {
  const auto is_wasted = [](const Speculation::Position& it) { return 2 * it.accepted < it.drafted; };
  return static_cast<size_t>(std::ranges::find_if(drafts.positions, is_wasted) - drafts.positions.begin());
}

std::string advice_on_drafts(const Program& program, const Speculation& drafts) {
  const bool has_model = program.is_on({"-md", "--model-draft", "--spec-draft-model", "-hfd", "--hf-repo-draft"},
                                       "LLAMA_ARG_SPEC_DRAFT_MODEL");
  const bool has_type = program.is_on({"--spec-type"}, "LLAMA_ARG_SPEC_TYPE");
  const std::string off = fmt::format("leave out {}", has_model && has_type ? "-md and --spec-type"
                                                      : has_model           ? "-md"
                                                      : has_type            ? "--spec-type"
                                                                            : "the drafting");
  const size_t useful = useful_length_of(drafts);
  if (has_model && useful > 0 && useful == drafts.positions.size())
    return fmt::format("The drafts are good, but too slow to make. Try a smaller draft model, or {}.", off);
  if (!has_model || useful == 0 || 2 * useful > drafts.positions.size())
    return fmt::format("For these requests, {}.", off);
  return fmt::format("The first {} tokens of a draft are mostly accepted, so try {} {}. Otherwise {}.", useful,
                     program.flag_for_draft_length(), useful, off);
}

std::string describe_drafts(const Speculation& drafts) {
  const std::string drafting = format_time(static_cast<double>(drafts.drafting_ns));
  if (drafts.drafted_tokens == 0) return fmt::format("Drafting took {}, and gave no draft to check.", drafting);
  return fmt::format("{} of {} drafted tokens were accepted; drafting took {} and checking {}.",
                     format_count(static_cast<double>(drafts.accepted_tokens)),
                     format_count(static_cast<double>(drafts.drafted_tokens)), drafting,
                     format_time(static_cast<double>(drafts.checking_ns)));
}

Verdict judge_drafts(const Served& served) {
  constexpr double kMostSpeedup = 0.9;
  constexpr double kLeastLostNs = 50e6;
  const auto found = served.profile.requests.speculation.find(served.number);
  if (found == served.profile.requests.speculation.end()) return std::nullopt;
  const Speculation& drafts = found->second;
  const std::optional<Speculation::Gain> gain = drafts.gain();
  if (!gain || gain->speedup > kMostSpeedup || gain->speedup <= 0 || gain->lost_ns < kLeastLostNs) return std::nullopt;
  return finding("speculation-loses", gain->lost_ns,
                 fmt::format("Decoding takes {} {} times as long as it would without drafts. {}",
                             gain->is_upper_bound ? "at least" : "about", format_number(1 / gain->speedup),
                             describe_drafts(drafts)),
                 advice_on_drafts(served.program, drafts));
}

}  // namespace

Verdict speculation_loses(const Profile& profile) { return judge_contexts(profile, judge_drafts); }

}  // namespace opscope::analyze
