// What is known of a run's requests: of each one, and of all that a context served.
#pragma once

#include <map>
#include <optional>

#include "analyze/serving/speculation.h"
#include "base/distribution.h"
#include "model/ids.h"

namespace opscope::analyze {

// Every moment from a request's first batch to its last token is in exactly one of these.
struct RequestTimes {
  int64_t prefill_ns = 0;  // its own prompt's share of the batches
  int64_t stalled_ns = 0;  // the prompts of other requests
  int64_t decode_ns = 0;   // batches that generate, and the program's own work between them
  // These three are for all the requests of a batch, since each waits for the others'.
  int64_t drafting_ns = 0;
  int64_t sampling_ns = 0;
  int64_t shift_ns = 0;

  void add(const RequestTimes& other, int64_t sign = 1) {
    for (const auto part : {&RequestTimes::prefill_ns, &RequestTimes::stalled_ns, &RequestTimes::decode_ns,
                            &RequestTimes::drafting_ns, &RequestTimes::sampling_ns, &RequestTimes::shift_ns})
      this->*part += sign * other.*part;
  }
};

// Cut off means that its client left first, and unfinished that the recording ended first.
enum class Outcome : uint8_t { kAnswered, kCutOff, kUnfinished };

struct Request {
  int64_t number = 0;    // from 1, in order of their start
  uint32_t context = 0;  // its number
  model::ProcessId process = 0;
  std::optional<int32_t> slot = {};
  int64_t start_ns = 0;  // of its first batch
  std::optional<int64_t> arrived_ns = {};
  std::optional<int64_t> reply_ns = {};      // from its last token to the last byte of its reply
  std::optional<int64_t> zero_unix_ms = {};  // the calendar's time at 0 ns
  bool began_earlier = false;                // than the recording, so its prompt is not known

  int64_t log_line = 0;  // of its timings, if it is from a log. It then has no start, and only two parts
  bool is_last_in_slot = false;
  std::optional<Outcome> outcome = {};  // known only with its arrival

  int64_t cached_tokens = 0;
  int64_t prompt_tokens = 0;
  int64_t generated_tokens = 0;
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;
  bool has_unknown_tokens = false;  // the fate of one of its drafts was not recorded
  int64_t context_shifts = 0;
  std::optional<int64_t> repeated_tokens = {};  // of its prompt, which an earlier prompt or answer had too
  int64_t first_new_position = 0;               // where the prompt leaves all earlier ones, if those are known

  int64_t first_token_ns = 0;  // when its prompt was done
  int64_t end_ns = 0;          // when its last token was
  // Of the times between two batches that gave it tokens.
  double median_gap_ns = 0;
  double p99_gap_ns = 0;
  double longest_gap_ns = 0;
  RequestTimes times = {};
  bool has_timed_sampling = false;
  int64_t stalled_by = 0;  // the number of the request whose prompt held it up longest
  // Once its answer had begun: its stalls in all, and the longest between two tokens.
  int64_t answer_stalls_ns = 0;
  int64_t longest_stall_ns = 0;
  int64_t unbatched_ns = 0;  // of `decode_ns`, what further graphs took because one did not hold all the requests

  // What its wait is made of depends on these.
  int64_t slot_freed_ns = 0;
  int64_t latest_prompt_end_ns = 0;
  int64_t previous_batch_ns = 0;

  int64_t batches = 0;
  double summed_share = 0;  // of those batches' tokens
  double own_ns = 0;        // their time, by that share

  std::optional<int64_t> queue_ns() const { return arrived_ns ? std::optional(start_ns - *arrived_ns) : std::nullopt; }
  int64_t total_ns() const { return end_ns + reply_ns.value_or(0) - arrived_ns.value_or(start_ns); }
  int64_t generation_ns() const { return end_ns - first_token_ns; }
  bool has_rate() const { return generated_tokens > 1 && !has_unknown_tokens; }
  // The part of its wait during which every slot was busy.
  int64_t slot_wait_ns() const { return std::max<int64_t>(slot_freed_ns - arrived_ns.value_or(INT64_MAX / 2), 0); }
  // The part during which a slot was free, and yet batches that only generated were started without it.
  int64_t passed_over_ns() const {
    if (!arrived_ns) return 0;
    return std::max<int64_t>(previous_batch_ns - std::max({*arrived_ns, slot_freed_ns, latest_prompt_end_ns}), 0);
  }
  // The part of its prefill that went into tokens which had been computed before.
  int64_t reprocessing_ns() const;
};

struct TokenCounts {
  int64_t cached = 0;
  int64_t prompt = 0;
  int64_t generated = 0;
  int64_t drafted = 0;
  int64_t accepted = 0;

  void add(const Request& request) {
    cached += request.began_earlier ? 0 : request.cached_tokens;
    // The first batch that is seen of an answer under way looks like a prompt of one token.
    prompt += request.began_earlier && request.prompt_tokens == 1 ? 0 : request.prompt_tokens;
    generated += request.generated_tokens;
    drafted += request.drafted_tokens;
    accepted += request.accepted_tokens;
  }
};

// Over all the requests of one context, also those that are not kept.
struct RequestTotals {
  void add(const Request& request);

  model::ProcessId process = 0;
  int64_t count = 0;
  bool shares_batches = false;
  bool has_unknown_tokens = false;
  int64_t total_ns = 0;
  RequestTimes times;
  int64_t deepest_tokens = 0;
  int64_t prompt_tokens = 0;  // of the requests whose beginning was seen, as is `prompts_ns`
  int64_t prompts_ns = 0;
  int64_t later_tokens = 0;  // after each answer's first
  int64_t generation_ns = 0;

  // A cost, the requests that bore it, and the one that bore the most.
  struct Burden {
    void add(const Request& request, int64_t ns);

    int64_t total_ns = 0;
    int64_t requests = 0;
    int64_t most_ns = 0;
    Request worst;
  };
  Burden slot_waits;
  Burden passed_over;
  Burden unbatched;
  Burden reprocessing;
  Burden longest_stalls;
  int64_t answer_stalls_ns = 0;

  base::Distribution queues_ns;
  base::Distribution first_tokens_ns;
  base::Distribution tokens_ns;  // each request's mean
  base::Distribution totals_ns;
};

struct Requests {
  std::vector<Request> kept;  // in order of their start
  int64_t count = 0;          // with those that were not kept
  // Both by the context's number.
  std::map<uint32_t, RequestTotals> totals;
  std::map<uint32_t, Speculation> speculation;
};

}  // namespace opscope::analyze
