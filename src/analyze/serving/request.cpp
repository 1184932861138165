#include "analyze/serving/request.h"

namespace opscope::analyze {
namespace {

// Fewer repeated tokens than this are stock phrases, and the frame that a chat template puts around each message.
constexpr int64_t kLeastRepeatedTokens = 64;
constexpr int64_t kMostExactRequests = 100'000;

}  // namespace

int64_t Request::reprocessing_ns() const {
  const int64_t repeated = repeated_tokens.value_or(0);
  if (began_earlier || repeated < kLeastRepeatedTokens || 2 * repeated < prompt_tokens) return 0;
  return static_cast<int64_t>(static_cast<double>(times.prefill_ns) *
                              std::min(static_cast<double>(repeated) / static_cast<double>(prompt_tokens), 1.0));
}

void RequestTotals::Burden::add(const Request& request, int64_t ns) {
  if (ns <= 0) return;
  total_ns += ns;
  ++requests;
  if (ns <= most_ns) return;
  most_ns = ns;
  worst = request;
}

void RequestTotals::add(const Request& request) {
  process = request.process;
  ++count;
  shares_batches = shares_batches || request.summed_share < static_cast<double>(request.batches);
  has_unknown_tokens = has_unknown_tokens || request.has_unknown_tokens;
  total_ns += request.total_ns();
  times.add(request.times);
  deepest_tokens = std::max(deepest_tokens, request.cached_tokens + request.prompt_tokens + request.generated_tokens);
  slot_waits.add(request, request.slot_wait_ns());
  passed_over.add(request, request.passed_over_ns());
  unbatched.add(request, request.unbatched_ns);
  reprocessing.add(request, request.reprocessing_ns());
  longest_stalls.add(request, request.longest_stall_ns);
  answer_stalls_ns += request.answer_stalls_ns;

  const auto note = [&](base::Distribution& distribution, int64_t ns) {
    distribution.add(static_cast<float>(std::max<int64_t>(ns, 0)));
    if (count > kMostExactRequests) distribution.condense();
  };
  if (request.has_rate()) {
    later_tokens += request.generated_tokens - 1;
    generation_ns += request.generation_ns();
    note(tokens_ns, request.generation_ns() / (request.generated_tokens - 1));
  }
  if (request.began_earlier) return;
  prompt_tokens += request.prompt_tokens;
  // The further choices of one prompt have none of their own.
  if (request.prompt_tokens > 0) prompts_ns += request.first_token_ns - request.start_ns;
  if (const auto queue_ns = request.queue_ns()) note(queues_ns, *queue_ns);
  note(first_tokens_ns, request.first_token_ns - request.start_ns);
  if (request.outcome != Outcome::kUnfinished) note(totals_ns, request.total_ns());
}

}  // namespace opscope::analyze
