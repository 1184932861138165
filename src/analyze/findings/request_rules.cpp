// Work that a request should not have needed: reading a prompt again, slow sampling and slow loading.
#include <fmt/ranges.h>

#include <bit>

#include "analyze/findings/rule.h"
#include "analyze/profile/context_facts.h"

namespace opscope::analyze {
namespace {

std::string advice_on_lost_cache(const Program& program) {
  if (program.is_ollama())
    return "Ollama keeps one conversation in each slot. Raise OLLAMA_NUM_PARALLEL to the number that take turns, and "
           "keep each within the option num_ctx.";
  if (!program.is_llama_server()) return "Keep the context between prompts, and give it only the tokens that are new.";
  if (program.command.has({"--no-cache-prompt"})) return "Leave out --no-cache-prompt.";
  if (program.number({"-cram", "--cache-ram"}, "LLAMA_ARG_CACHE_RAM") == 0)
    return "A slot forgets its conversation when it takes another. Keep those in memory, with --cache-ram 8192.";
  return fmt::format(
      "See that clients do not send \"cache_prompt\": false, and that --cache-ram has room for all the "
      "conversations.{}",
      program.is_on({"--swa-full"}, "LLAMA_ARG_SWA_FULL") ? ""
                                                          : " A model with a sliding window also needs --swa-full.");
}

Verdict judge_prompts(const Served& served) {
  const RequestTotals::Burden& repeats = served.totals.reprocessing;
  // Each slot reads a common system prompt once, which is no fault.
  if (repeats.requests < std::max<int64_t>(served.context.slots, 2) || !served.matters(repeats.total_ns))
    return std::nullopt;
  const Request& worst = repeats.worst;
  const int64_t unchanged = worst.first_new_position - worst.cached_tokens;
  const bool was_lost = 2 * unchanged >= worst.repeated_tokens;
  const auto count = [](int64_t number) { return format_count(static_cast<double>(number)); };
  const std::string example =
      was_lost
          ? fmt::format(
                "Request {} was the same as an earlier text up to position {}, yet only {} tokens came from the cache.",
                worst.number, count(worst.first_new_position), count(worst.cached_tokens))
          : fmt::format("Request {} began to differ at position {}, and {} known tokens came after that.", worst.number,
                        count(worst.first_new_position), count(worst.repeated_tokens.value_or(0) - unchanged));
  return finding(
      "prompt-reprocessed", static_cast<double>(repeats.total_ns),
      fmt::format("{} of {} prompts were mostly tokens that had been read before, and reading those again took {}. {}",
                  count(repeats.requests), count(served.totals.count), served.share_of_requests(repeats.total_ns),
                  example),
      was_lost ? advice_on_lost_cache(served.program)
               : "Only the beginning of a prompt can come from the cache. Move what changes there, such as the time of "
                 "day, to its end.");
}

Verdict judge_sampling(const Served& served) {
  const int64_t cost_ns = served.totals.times.sampling_ns;
  if (!served.matters(cost_ns) || served.totals.later_tokens == 0) return std::nullopt;
  const Program& program = served.program;
  constexpr int64_t kMostUsualTopK = 1000;
  const std::optional<int64_t> top_k = program.number({"--top-k"}, "LLAMA_ARG_TOP_K");
  std::vector<std::string> steps;
  if (program.is_llama_cpp() && program.command.has({"--top-k"}) && (top_k <= 0 || top_k > kMostUsualTopK))
    steps.emplace_back("Cut the vocabulary down first, with --top-k 40.");
  if (program.command.has({"--samplers", "--sampler-seq", "--sampling-seq"}))
    steps.emplace_back("Put top_k first among the samplers.");
  if (steps.empty() && program.is_llama_server()) {
    if (!served.profile.survey.device_backends.empty() &&
        !program.is_on({"-bs", "--backend-sampling"}, "LLAMA_ARG_BACKEND_SAMPLING"))
      steps.emplace_back("Sample on the GPU, with --backend-sampling.");
    steps.emplace_back("See that clients do not send \"top_k\": 0, or a grammar or \"n_probs\" that they do not need.");
  }
  if (steps.empty()) steps.emplace_back("Leave out the samplers and grammars that you do not need.");
  return finding(
      "slow-sampler", static_cast<double>(cost_ns),
      fmt::format("Sampling takes {}: a request waits {} for it with each token.", served.share_of_requests(cost_ns),
                  format_time(static_cast<double>(cost_ns) / static_cast<double>(served.totals.later_tokens))),
      fmt::format("{}", fmt::join(steps, " ")));
}

struct LoadTimes {
  double load_ns = 0;
  double work_ns = 0;
};

LoadTimes load_times_of(const Profile& profile) {
  LoadTimes times;
  for (const Stage& stage : profile.stages)
    (stage.is_work() ? times.work_ns : times.load_ns) += static_cast<double>(stage.total_ns);
  return times;
}

// Loading matters if it takes this long, and a fifth of the time for which the program was busy at all.
bool slows_start(double ns, const LoadTimes& times) {
  constexpr double kNoticedNs = 250e6;
  return ns >= kNoticedNs && ns >= (times.load_ns + times.work_ns) / 5;
}

Verdict judge_context_size(const Served& served) {
  // Advice leaves twice the room that was needed, and is given only if that is a quarter of what there is.
  constexpr int64_t kLeastRoom = 2048;
  const int64_t slots = std::max<int64_t>(served.context.slots, 1);
  const auto deepest = static_cast<uint64_t>(std::min<int64_t>(served.totals.deepest_tokens, int64_t{1} << 29));
  const int64_t enough = slots * std::max(static_cast<int64_t>(std::bit_ceil(2 * deepest)), kLeastRoom);
  const auto room = static_cast<double>(served.context.context_tokens);
  const double set_up_ns = static_cast<double>(served.profile.context_set_up_ns) /
                           static_cast<double>(served.profile.requests.totals.size());
  if (room < 4 * static_cast<double>(enough)) return std::nullopt;
  const double cost_ns = set_up_ns * (1 - static_cast<double>(enough) / room);
  if (!slows_start(cost_ns, load_times_of(served.profile))) return std::nullopt;
  return finding(
      "slow-load", cost_ns,
      fmt::format("Setting up a context of {} tokens took {}, and no request used more than {}.", format_count(room),
                  format_time(set_up_ns), format_count(static_cast<double>(served.totals.deepest_tokens))),
      fmt::format("If none will, use {}, which also saves memory.",
                  served.program.spell(Knob::kContextTokens, enough)));
}

Verdict judge_reloading(const Profile& profile) {
  std::map<std::string, int64_t> loads;
  const model::Process* server = nullptr;
  for (const auto& [number, totals] : profile.requests.totals) {
    const model::Context& context = context_numbered(profile, number);
    if (!Program(profile.catalog.run.processes[totals.process]).is_llama_server()) continue;
    server = &profile.catalog.run.processes[totals.process];
    ++loads[context.model];
  }
  int64_t all = 0;
  for (const auto& [name, count] : loads) all += count;
  const int64_t again = all - std::ssize(loads);
  const LoadTimes times = load_times_of(profile);
  if (again < 2) return std::nullopt;
  const double cost_ns = times.load_ns * static_cast<double>(again) / static_cast<double>(all);
  if (!slows_start(cost_ns, times)) return std::nullopt;
  return finding("slow-load", cost_ns,
                 fmt::format("Models that had been unloaded were loaded again {} times, which took {}.", again,
                             format_time(cost_ns)),
                 Program(*server).command.has({"--sleep-idle-seconds"})
                     ? "Raise --sleep-idle-seconds, or leave it out."
                     : "Keep more models loaded, with a larger --models-max.");
}

}  // namespace

Verdict prompt_reprocessed(const Profile& profile) { return judge_contexts(profile, judge_prompts); }
Verdict slow_sampler(const Profile& profile) { return judge_contexts(profile, judge_sampling); }

Verdict slow_load(const Profile& profile) {
  // The loading of a window of the run is not all of it.
  if (profile.filter.limits_time() || !profile.filter.phases.empty()) return std::nullopt;
  const Verdict reloading = judge_reloading(profile);
  return reloading ? reloading : judge_contexts(profile, judge_context_size);
}

}  // namespace opscope::analyze
