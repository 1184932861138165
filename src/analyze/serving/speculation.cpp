#include "analyze/serving/speculation.h"

namespace opscope::analyze {
namespace {

constexpr size_t kMostDraftPositions = 256;
// With fewer, their median may be a batch that built a new graph.
constexpr int64_t kLeastPlainRounds = 3;
constexpr int64_t kMostExactRounds = 10'000;

}  // namespace

void Speculation::add_draft(int32_t drafted, int32_t accepted) {
  drafts += drafted > 0 ? 1 : 0;
  drafted_tokens += drafted;
  accepted_tokens += accepted;
  const size_t longest = std::min(static_cast<size_t>(std::max({drafted, accepted, 0})), kMostDraftPositions);
  if (positions.size() < longest) positions.resize(longest);
  for (size_t place = 0; place < longest; ++place) {
    positions[place].drafted += std::cmp_less(place, drafted) ? 1 : 0;
    positions[place].accepted += std::cmp_less(place, accepted) ? 1 : 0;
  }
}

void Speculation::add_round(const Round& round) {
  Rounds& like = rounds_[round.requests];
  like.drafting_ns += static_cast<double>(round.drafting_ns);
  if (round.checks_drafts) {
    checking_ns += round.batch_ns;
    like.checks_ns += static_cast<double>(round.batch_ns);
    like.checked_tokens += static_cast<double>(round.delivered_tokens);
    ++like.check_count;
    return;
  }
  like.plain_ns.add(static_cast<float>(round.batch_ns));
  if (++like.plain_count > kMostExactRounds) like.plain_ns.condense();
}

std::optional<Speculation::Gain> Speculation::gain() const {
  double with_ns = 0;
  double without_ns = 0;
  double bounded_ns = 0;
  std::optional<double> plain_per_request_ns;  // of the largest batches so far; larger ones cost no more than that
  for (const auto& [count, like] : rounds_) {
    const auto requests = static_cast<double>(count);
    const bool is_measured = like.plain_count >= kLeastPlainRounds;
    const double median_ns = like.plain_count > 0 ? like.plain_ns.median() : 0;
    if (is_measured) plain_per_request_ns = median_ns / requests;
    const double check_ns = like.checks_ns / static_cast<double>(std::max<int64_t>(like.check_count, 1));
    const double plain_ns = std::min(plain_per_request_ns.value_or(check_ns) * requests, check_ns);
    const double unchanged_ns = requests * median_ns * static_cast<double>(like.plain_count);
    with_ns += unchanged_ns + requests * (like.checks_ns + like.drafting_ns);
    without_ns += unchanged_ns + like.checked_tokens * plain_ns;
    bounded_ns += is_measured ? 0 : like.checked_tokens * plain_ns;
  }
  if (with_ns <= 0 || has_unknown_tokens) return std::nullopt;
  constexpr double kMostBoundedShare = 0.1;
  return Gain{without_ns / with_ns, bounded_ns > kMostBoundedShare * without_ns, with_ns - without_ns};
}

}  // namespace opscope::analyze
