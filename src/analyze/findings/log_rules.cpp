// What a server's log shows of the troubles that a capture would. Each model is judged by itself.
#include <fmt/ranges.h>

#include "analyze/findings/rule.h"
#include "base/plural.h"

namespace opscope::analyze {
namespace {

using model::LoggedRequest;
using model::ServerLog;

struct Trouble {
  double cost_ns = 0;
  std::string text;
};

double time_of_requests(const ServerLog& log) {
  double ns = 0;
  for (const LoggedRequest& request : log.requests)
    ns += static_cast<double>(request.load_ns + request.prompt_ns + request.generation_ns);
  return ns;
}

// As in a capture, a cost matters from a fifth of the requests' time.
bool matters(double cost_ns, const ServerLog& log) { return cost_ns > 0 && cost_ns >= time_of_requests(log) / 5; }

std::string of_all_time(double cost_ns, const ServerLog& log) {
  return fmt::format("{} of the requests' {}", format_time(cost_ns), format_time(time_of_requests(log)));
}

// One finding, with a sentence for each model that has the trouble.
Verdict judge_models(const Profile& profile, std::string id, std::optional<Trouble> (*judge)(const ServerLog&),
                     std::string advice) {
  double cost_ns = 0;
  std::vector<std::string> texts;
  for (const ServerLog& log : profile.catalog.server_logs) {
    const std::optional<Trouble> trouble = judge(log);
    if (!trouble) continue;
    cost_ns += trouble->cost_ns;
    texts.push_back(log.model.empty() ? trouble->text : log.model + ": " + trouble->text);
  }
  if (texts.empty()) return std::nullopt;
  return finding(std::move(id), cost_ns, fmt::format("{}", fmt::join(texts, " ")), std::move(advice));
}

std::optional<Trouble> judge_rereading(const ServerLog& log) {
  int64_t prompts = 0;
  double cost_ns = 0;
  for (const LoggedRequest& request : log.requests) {
    prompts += request.was_read_again ? 1 : 0;
    cost_ns += request.was_read_again ? static_cast<double>(request.prompt_ns) : 0;
  }
  if (!matters(cost_ns, log)) return std::nullopt;
  return Trouble{cost_ns, fmt::format("{} read again in full, since the cache could not be wound back. That took {}.",
                                      prompts == 1 ? "One prompt was" : fmt::format("{} prompts were", prompts),
                                      of_all_time(cost_ns, log))};
}

// A log does not time pauses. But an answer cannot have stood still for longer than the prompts that began while it was
// under way, nor for longer than it took beyond the model's best pace.
std::optional<Trouble> judge_logged_stalls(const ServerLog& log) {
  constexpr int64_t kLeastTokensForPace = 8;
  constexpr double kNoticedNs = 250e6;
  double best_ns_per_token = INFINITY;
  std::map<int64_t, double> prompts_ns_up_to_line = {{0, 0}};
  for (const LoggedRequest& request : log.requests) {
    if (request.generated_tokens >= kLeastTokensForPace)
      best_ns_per_token = std::min(best_ns_per_token, static_cast<double>(request.generation_ns) /
                                                          static_cast<double>(request.generated_tokens));
    if (request.first_line > 0) prompts_ns_up_to_line[request.first_line] = static_cast<double>(request.prompt_ns);
  }
  double sum_ns = 0;
  for (auto& [line, ns] : prompts_ns_up_to_line) ns = sum_ns += ns;
  const auto prompts_ns = [&](int64_t line) { return std::prev(prompts_ns_up_to_line.upper_bound(line))->second; };
  int64_t answers = 0;
  double cost_ns = 0;
  for (const LoggedRequest& request : log.requests) {
    if (request.first_line == 0 || request.generated_tokens < kLeastTokensForPace) continue;
    const double stalled_ns = std::min(
        prompts_ns(request.last_line) - prompts_ns(request.first_line),
        static_cast<double>(request.generation_ns) - best_ns_per_token * static_cast<double>(request.generated_tokens));
    answers += stalled_ns >= kNoticedNs ? 1 : 0;
    cost_ns += stalled_ns >= kNoticedNs ? stalled_ns : 0;
  }
  if (!matters(cost_ns, log)) return std::nullopt;
  return Trouble{cost_ns,
                 fmt::format("{} ran slowly while the prompts of other requests were read, which cost up to {}.",
                             base::count_with_noun(answers, "answer"), of_all_time(cost_ns, log))};
}

std::optional<Trouble> judge_deferrals(const ServerLog& log) {
  if (log.deferred_requests < 2 || log.deferred_requests < std::ssize(log.requests) / 5) return std::nullopt;
  return Trouble{0, fmt::format("{} requests found every slot busy. The log does not say how long they waited.",
                                log.deferred_requests)};
}

std::optional<Trouble> judge_loads(const ServerLog& log) {
  constexpr int64_t kLeastLoads = 3;
  // Ollama prints a fraction of this for a model that is loaded already.
  constexpr int64_t kLeastLoadNs = 500'000'000;
  if (log.loads_by_router >= kLeastLoads)
    return Trouble{0, fmt::format("The router loaded the model {} times.", log.loads_by_router)};
  int64_t loads = 0;
  double cost_ns = 0;
  for (const LoggedRequest& request : log.requests) {
    if (request.load_ns >= kLeastLoadNs && ++loads > 1) cost_ns += static_cast<double>(request.load_ns);
  }
  if (loads < kLeastLoads || !matters(cost_ns, log)) return std::nullopt;
  return Trouble{cost_ns, fmt::format("The model was loaded again {} times, which took {}.", loads - 1,
                                      of_all_time(cost_ns, log))};
}

}  // namespace

Verdict logged_rereading(const Profile& profile) {
  return judge_models(
      profile, "prompt-reprocessed", judge_rereading,
      "Keep the beginning of each prompt unchanged. A model with a sliding window or recurrent layers can "
      "go back only to a checkpoint: try more of them with --ctx-checkpoints, or --swa-full for the former.");
}

Verdict logged_stalls(const Profile& profile) {
  return judge_models(
      profile, "prefill-stalls-decode", judge_logged_stalls,
      "Read prompts in smaller pieces, with a smaller -b. Under `opscope run`, the report times each pause.");
}

Verdict logged_deferrals(const Profile& profile) {
  return judge_models(profile, "slots-full", judge_deferrals,
                      "Try a larger -np, and raise -c with it. Under `opscope run`, the report times each wait.");
}

Verdict logged_loads(const Profile& profile) {
  const bool has_router =
      std::ranges::any_of(profile.catalog.server_logs, [](auto& it) { return it.loads_by_router > 0; });
  return judge_models(profile, "slow-load", judge_loads,
                      has_router ? "Keep more models loaded, with a larger --models-max."
                                 : "Keep the model loaded for longer, with OLLAMA_KEEP_ALIVE=1h.");
}

// A log has no times of drafts. With so few accepted, only one that is free could pay.
Verdict drafts_rejected(const Profile& profile) {
  constexpr int64_t kLeastDrafted = 100;
  constexpr double kLeastAcceptance = 0.15;
  std::vector<std::string> texts;
  for (const model::DraftTotal& total : profile.catalog.draft_totals) {
    const auto drafted = static_cast<double>(total.drafted_tokens);
    if (total.drafted_tokens < kLeastDrafted ||
        static_cast<double>(total.accepted_tokens) >= kLeastAcceptance * drafted)
      continue;
    texts.push_back(
        fmt::format("{}{} of {} drafted tokens were accepted, so drafts most likely cost more than they save.",
                    total.model.empty() ? "" : total.model + ": ",
                    format_count(static_cast<double>(total.accepted_tokens)), format_count(drafted)));
  }
  if (texts.empty()) return std::nullopt;
  return finding(
      "speculation-loses", 0, fmt::format("{}", fmt::join(texts, " ")),
      "Try the server without -md and --spec-type. Under `opscope run`, the report says what they gain or lose.");
}

}  // namespace opscope::analyze
