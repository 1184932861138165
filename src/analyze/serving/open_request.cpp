#include "analyze/serving/open_request.h"

#include <utility>

#include "analyze/phases/batch_parts.h"

namespace opscope::analyze {
namespace {

// Whether a token was sampled from the last part of a prompt. An embedding has outputs too, but for all its tokens.
bool ends_with_token(const model::BatchSequence& part) {
  if (part.read_outputs > 0) return true;
  return part.first_output < 0 && part.outputs > 0 && (part.outputs < part.tokens || part.tokens == 1);
}

}  // namespace

bool OpenRequest::is_continued_by(const BatchPart& part) const {
  return goes_on_from({&last_, last_role_}, *part.sequence) && (part.generates() || !is_generating_);
}

void OpenRequest::add_stall(int64_t ns, int64_t by_request) {
  if (ns <= 0) return;
  request.times.stalled_ns += ns;
  stall_since_token_ns_ += is_generating_ ? ns : 0;
  latest_stall_ = {ns + (latest_stall_.second == by_request ? latest_stall_.first : 0), by_request};
  if (latest_stall_.first > worst_stall_ns_) std::tie(worst_stall_ns_, request.stalled_by) = latest_stall_;
}

void OpenRequest::add_absence(const RequestTimes& times, int64_t prompt_request) {
  RequestTimes others = times;
  add_stall(std::exchange(others.stalled_ns, 0), prompt_request);
  request.times.add(others);
  if (is_generating_) request.unbatched_ns += times.decode_ns;
}

void OpenRequest::add_times(const Round& round, const BatchPart& part, const RoundTimes& times) {
  RequestTimes own = times.whole;
  if (request.batches == 0) {
    own.decode_ns = std::max<int64_t>(own.decode_ns - times.before_batch_ns + round.drafting_before_ns, 0);
    own.drafting_ns -= std::min(round.drafting_before_ns, own.drafting_ns);
  }
  const auto batch_ns = static_cast<double>(own.decode_ns);
  const auto prompts = static_cast<double>(round.prompt_tokens);
  if (!part.generates()) {
    own.prefill_ns = std::llround(batch_ns * part.sequence->tokens / prompts);
    add_stall(std::exchange(own.decode_ns, 0) - own.prefill_ns, times.prompt_request);
  } else if (prompts > 0) {
    const double usual_ns = times.usual_ns.value_or(batch_ns * (1 - prompts / static_cast<double>(round.tokens)));
    const int64_t stall_ns = std::llround(std::max(batch_ns - usual_ns, 0.0));
    own.decode_ns -= stall_ns;
    add_stall(stall_ns, times.prompt_request);
  } else if (const int64_t graphs = round.step->graphs - (round.step->shift_ns > 0 ? 1 : 0); graphs > 1) {
    request.unbatched_ns += own.decode_ns / graphs * (graphs - 1);
  }
  request.times.add(own);
  request.has_timed_sampling = request.has_timed_sampling || round.sampling_ns;
  const double share = part.sequence->tokens / static_cast<double>(round.tokens);
  request.summed_share += share;
  request.own_ns += share * static_cast<double>(std::max<int64_t>(round.done_ns - round.step->start_ns, 0));
}

void OpenRequest::add_prompt(const model::BatchSequence& part) {
  request.prompt_tokens += part.tokens;
  if (part.repeated_tokens >= 0) request.repeated_tokens = request.repeated_tokens.value_or(0) + part.repeated_tokens;
  if (!has_changed_) request.first_new_position = int64_t{part.first_position} + std::max(part.unchanged_tokens, 0);
  has_changed_ = has_changed_ || part.unchanged_tokens < part.tokens;
  is_generating_ = ends_with_token(part);
  // A program may sample in a way that is not recorded.
  const bool wants_token = part.outputs != 0 && (part.outputs < part.tokens || part.shown_tokens > 0);
  request.generated_tokens = is_generating_ || wants_token ? 1 : 0;
}

void OpenRequest::add_draft(const BatchPart& part, Speculation& speculation) {
  const model::BatchSequence& it = *part.sequence;
  request.has_unknown_tokens = request.has_unknown_tokens || !part.delivered;
  speculation.has_unknown_tokens = speculation.has_unknown_tokens || !part.delivered;
  // After a roll-back, the draft is what was accepted and the token that the main model chose instead of the rest.
  const bool is_replay = std::exchange(was_rolled_back_, part.delivered == 0);
  const int32_t sampled = it.read_outputs > 0 ? it.read_outputs : part.delivered.value_or(1);
  const int32_t drafted = is_replay ? 0 : it.tokens - 1;
  const int32_t accepted = was_rolled_back_ ? 0 : std::max(sampled - (is_replay ? 2 : 1), 0);
  request.drafted_tokens += drafted;
  request.accepted_tokens += accepted;
  speculation.add_draft(drafted, accepted);
}

void OpenRequest::add_round(const Round& round, const BatchPart& part, const RoundTimes& times,
                            Speculation& speculation) {
  const model::BatchSequence& it = *part.sequence;
  const int64_t token_ns = it.shown_tokens > 0 ? it.shown_ns : round.answered_ns;
  // A lone token that begins a request is a prompt whose other tokens were cached, unless the sequence is a copy.
  const bool is_first = request.batches == 0;
  const BatchPart as_prompt{&it};
  const BatchPart& own = is_first && part.role == PartRole::kToken && !it.is_copy ? as_prompt : part;
  Round own_round = round;
  own_round.prompt_tokens += &own == &as_prompt ? 1 : 0;
  is_generating_ = is_generating_ || own.generates();
  add_times(own_round, own, times);
  if (!own.generates()) {
    add_prompt(it);
    request.first_token_ns = token_ns;
  } else {
    if (is_first) request.first_token_ns = request.end_ns = request.start_ns + request.times.prefill_ns;
    request.generated_tokens = std::max<int64_t>(request.generated_tokens, 1) + own.delivered.value_or(1);
    request.context_shifts += it.shift < 0 ? 1 : 0;
    if (own.role == PartRole::kCheck) add_draft(own, speculation);
    gaps_ns_.add(static_cast<float>(std::max<int64_t>(token_ns - request.end_ns, 0)));
    request.answer_stalls_ns += stall_since_token_ns_;
    request.longest_stall_ns = std::max(request.longest_stall_ns, std::exchange(stall_since_token_ns_, 0));
  }
  request.end_ns = token_ns;
  after_last_token_ns_ = round.done_ns - token_ns;
  last_ = it;
  last_role_ = part.role;
  constexpr int64_t kMostExactGaps = 100'000;
  if (++request.batches > kMostExactGaps) gaps_ns_.condense();
}

Request OpenRequest::close() {
  request.times.sampling_ns -= std::clamp<int64_t>(after_last_token_ns_, 0, request.times.sampling_ns);
  request.times.stalled_ns += std::max<int64_t>(-after_last_token_ns_, 0);
  if (!gaps_ns_.empty()) {
    request.median_gap_ns = gaps_ns_.percentile(0.5);
    request.p99_gap_ns = gaps_ns_.percentile(0.99);
    request.longest_gap_ns = gaps_ns_.most();
  }
  return request;
}

}  // namespace opscope::analyze
