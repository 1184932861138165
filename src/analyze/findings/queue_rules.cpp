// Requests that wait for each other.
#include <bit>

#include "analyze/findings/rule.h"
#include "base/statistics.h"

namespace opscope::analyze {
namespace {

constexpr size_t kLeastComparedSteps = 5;

std::string time_text(int64_t ns) { return format_time(static_cast<double>(ns)); }

bool has_one_kv_cache(const Program& program) {
  // Left to choose the number of slots, llama-server also gives them one cache.
  return program.is_on({"-kvu", "--kv-unified"}, "LLAMA_ARG_KV_UNIFIED") ||
         (program.is_llama_server() && !program.number({"-np", "--parallel"}, "LLAMA_ARG_N_PARALLEL"));
}

// Some CPU kernels are so slow for a few tokens that a step of two takes longer than two steps of one. Empty unless the
// run has shown that for its largest batch.
std::string advice_if_batches_lose(const Served& served) {
  std::map<int64_t, std::vector<double>> step_ns;  // by tokens
  for (const Stage& stage : served.profile.stages) {
    if (stage.phase != Phase::kDecode || served.profile.number_of(stage.context) != served.number ||
        stage.computed_tokens != stage.tokens)
      continue;
    for (const StepSample& step : stage.steps.spread.items())
      step_ns[step.tokens.value_or(0)].push_back(static_cast<double>(step.duration_ns));
  }
  std::erase_if(step_ns, [](const auto& it) { return it.second.size() < kLeastComparedSteps; });
  if (!step_ns.contains(1) || step_ns.rbegin()->first == 1) return "";
  const int64_t tokens = step_ns.rbegin()->first;
  const double batch_ns = base::median(step_ns[tokens]);
  const double lone_ns = base::median(step_ns[1]);
  if (batch_ns <= 1.2 * static_cast<double>(tokens) * lone_ns) return "";
  return fmt::format(
      "Decoding together loses here: a step takes {} for {} slots, and {} for one. Try {}; `opscope tune --clients N` "
      "compares that with more slots.",
      format_time(batch_ns), tokens, format_time(lone_ns), served.program.spell(Knob::kSlots, 1));
}

Verdict judge_slots(const Served& served) {
  const RequestTotals::Burden& waits = served.totals.slot_waits;
  const int64_t slots = served.context.slots;
  if (slots == 0 || !served.matters(waits.total_ns)) return std::nullopt;
  // By Little's law, the requests in the server are to those in its slots as their times are.
  const auto total_ns = static_cast<double>(served.totals.total_ns);
  const double wanted =
      static_cast<double>(slots) * total_ns / std::max(total_ns - static_cast<double>(waits.total_ns), 1.0);
  constexpr double kMostSlots = 256;
  const auto more =
      static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::ceil(std::clamp(wanted, 1.0, kMostSlots)))));
  std::string advice = advice_if_batches_lose(served);
  if (advice.empty() && more <= slots) advice = "The server is at its limit of slots. Add another server.";
  if (advice.empty()) {
    advice = "Try " + served.program.spell(Knob::kSlots, more);
    if (served.program.number({"-c", "--ctx-size"}, "LLAMA_ARG_CTX_SIZE") > 0)
      advice +=
          fmt::format(" with {}, so that each slot still has {} tokens",
                      served.program.spell(Knob::kContextTokens, served.context.context_tokens / slots * more),
                      format_count(static_cast<double>(served.context.context_tokens) / static_cast<double>(slots)));
    advice += ". Answers then start sooner, and each is slower; `opscope tune --clients N` weighs the two.";
  }
  return finding("slots-full", static_cast<double>(waits.total_ns),
                 fmt::format("{} of {} requests waited because {} busy, for up to {}. That is {}.",
                             format_count(static_cast<double>(waits.requests)),
                             format_count(static_cast<double>(served.totals.count)),
                             slots == 1   ? "the only slot was"
                             : slots == 2 ? "both slots were"
                                          : fmt::format("all {} slots were", slots),
                             time_text(waits.most_ns), served.share_of_requests(waits.total_ns)),
                 advice);
}

std::string advice_on_separate_graphs(const Served& served) {
  const Program& program = served.program;
  const model::Context& context = served.context;
  if (program.is_ollama()) {
    return program.computes_ahead()
               ? "Raise the option num_batch above OLLAMA_NUM_PARALLEL."
               : "Ollama's own engine puts any slots in one graph. If it supports the model, set OLLAMA_NEW_ENGINE=1.";
  }
  constexpr uint32_t kUsualMicrobatchTokens = 512;
  if (context.microbatch_tokens < std::min(context.slots * 2, kUsualMicrobatchTokens))
    return fmt::format("A graph has too little room for all the slots. Try {} and {}.",
                       program.spell(Knob::kBatchTokens, 2048),
                       program.spell(Knob::kMicrobatchTokens, kUsualMicrobatchTokens));
  if (!has_one_kv_cache(program))
    return "Slots with a KV cache each share a graph only if they are neighbours with equally many tokens. Try " +
           std::string(program.is_llama_cpp() ? "--kv-unified." : "one cache for all of them.");
  return "Requests share a batch only if they have the same LoRA adapters, and none is for embeddings. Give each kind "
         "a server of its own.";
}

Verdict judge_batching(const Served& served) {
  const RequestTotals& totals = served.totals;
  const int64_t cost_ns = totals.passed_over.total_ns + totals.unbatched.total_ns;
  if (!served.matters(cost_ns)) return std::nullopt;
  if (totals.unbatched.total_ns > totals.passed_over.total_ns) {
    return finding("unbatched", static_cast<double>(cost_ns),
                   fmt::format("Requests that generated at the same time were computed in separate graphs, each of "
                               "which reads all the weights. The further graphs took {}.",
                               served.share_of_requests(cost_ns)),
                   advice_on_separate_graphs(served));
  }
  const Program& program = served.program;
  const bool by_flag = program.command.has({"-nocb", "--no-cont-batching"});
  const bool by_variable = program.variable("LLAMA_ARG_CONT_BATCHING") && !program.is_on({}, "LLAMA_ARG_CONT_BATCHING");
  return finding(
      "unbatched", static_cast<double>(cost_ns),
      fmt::format("{} requests waited for other answers to end although a slot was free, for up to {}. That is {}.",
                  format_count(static_cast<double>(totals.passed_over.requests)), time_text(totals.passed_over.most_ns),
                  served.share_of_requests(cost_ns)),
      by_flag       ? "Leave out --no-cont-batching."
      : by_variable ? "Unset LLAMA_ARG_CONT_BATCHING."
      : program.variable("LLAMA_ARG_NO_CONT_BATCHING")
          ? "Unset LLAMA_ARG_NO_CONT_BATCHING."
          : "Requests share a batch only if they have the same LoRA adapters, and none is for embeddings. Give each "
            "kind a server of its own.");
}

Verdict judge_stalls(const Served& served) {
  // A reader notices a pause of a quarter of a second, if it is also far longer than the usual one.
  constexpr int64_t kNoticedNs = 250'000'000;
  constexpr double kLeastUsualGaps = 10;
  const RequestTotals& totals = served.totals;
  const Request& worst = totals.longest_stalls.worst;
  const auto longest_ns = static_cast<double>(totals.longest_stalls.most_ns);
  if (!served.matters(totals.answer_stalls_ns) ||
      longest_ns < std::max<double>(kNoticedNs, kLeastUsualGaps * worst.median_gap_ns))
    return std::nullopt;
  // Ollama does not say, and this is its default.
  constexpr uint32_t kUsualBatchTokens = 512;
  constexpr uint32_t kLeastBatchTokens = 32;
  const uint32_t batch = served.context.batch_tokens ? served.context.batch_tokens : kUsualBatchTokens;
  const auto fitting = static_cast<uint32_t>(std::min<double>(batch, totals.deepest_tokens) * kNoticedNs / longest_ns);
  const uint32_t smaller = std::max({std::bit_floor(std::min(fitting, batch / 2)), kLeastBatchTokens,
                                     std::bit_ceil(2 * std::min(served.context.slots, uint32_t{1} << 16))});
  return finding(
      "prefill-stalls-decode", static_cast<double>(totals.answer_stalls_ns),
      fmt::format("Answers stood still while the prompts of other requests were read, for {}. Request {} got no token "
                  "for {}, mostly because of request {}.",
                  served.share_of_requests(totals.answer_stalls_ns), worst.number, format_time(longest_ns),
                  worst.stalled_by),
      smaller < batch
          ? fmt::format("Read prompts in smaller pieces, with {}. Pauses become shorter, and long prompts take longer.",
                        served.program.spell(Knob::kBatchTokens, smaller))
          : "The batches are small already. Send long prompts to a server of their own.");
}

}  // namespace

Verdict slots_full(const Profile& profile) { return judge_contexts(profile, judge_slots); }
Verdict unbatched(const Profile& profile) { return judge_contexts(profile, judge_batching); }
Verdict prefill_stalls_decode(const Profile& profile) { return judge_contexts(profile, judge_stalls); }

}  // namespace opscope::analyze
