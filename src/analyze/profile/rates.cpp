#include "analyze/profile/rates.h"

namespace opscope::analyze {

std::optional<double> ns_per_token_of_request(const Profile& profile, model::ContextId context, const Phase& phase) {
  const auto per_token = [](int64_t ns, int64_t tokens) {
    return tokens > 0 ? std::optional(static_cast<double>(ns) / static_cast<double>(tokens)) : std::nullopt;
  };
  if (const auto found = profile.requests.totals.find(profile.number_of(context));
      found != profile.requests.totals.end()) {
    const RequestTotals& totals = found->second;
    if (phase == Phase::kPrefill) return per_token(totals.prompts_ns, totals.prompt_tokens);
    if (phase == Phase::kDecode && !totals.has_unknown_tokens)
      return per_token(totals.generation_ns, totals.later_tokens);
    if (phase != Phase::kEncode) return std::nullopt;
  }
  for (const Stage& stage : profile.stages) {
    if (stage.context == context && stage.phase == phase) return per_token(stage.waited_ns(), stage.tokens.value_or(0));
  }
  return std::nullopt;
}

}  // namespace opscope::analyze
