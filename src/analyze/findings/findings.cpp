#include "analyze/findings/findings.h"

#include <algorithm>

#include "analyze/findings/largest_cost.h"
#include "analyze/profile/context_facts.h"

namespace opscope::analyze {
namespace {

struct StageRule {
  Verdict (*judge)(const Evidence&);
  bool (*needs)(const Profile&, const Stage&);
};
struct RunRule {
  Verdict (*judge)(const Profile&);
  bool (*needs)(const Profile&);
};

constexpr auto kRules = std::to_array<std::variant<StageRule, RunRule>>({
#define STAGE_RULE(function, needs) StageRule{function, needs},
#define RUN_RULE(function, needs) RunRule{function, needs},
#include "analyze/findings/rule_list.inc"
#undef STAGE_RULE
#undef RUN_RULE
});

// A stage that is shorter than this, or a sliver of the run's work, is mostly start-up and noise.
constexpr int64_t kLeastStageNs = 50'000'000;
constexpr double kLeastShareOfWork = 0.02;

// The first of each pair is a cause of the second, which would only repeat it with worse advice.
constexpr std::array<std::pair<std::string_view, std::string_view>, 16> kExplains = {{
    {"slow-device", "uneven-split"},
    {"slow-device", "devices-take-turns"},
    {"uneven-split", "pipeline-bubbles"},
    {"slow-link", "transfer-bound"},
    {"slow-link", "copy-bound"},
    {"transfer-bound", "copy-bound"},
    {"barrier-wait", "below-roof"},
    {"page-faults", "below-roof"},
    {"page-faults", "barrier-wait"},
    {"page-faults", "busy-cores"},
    {"busy-cores", "barrier-wait"},
    {"cuda-graphs-off", "idle-gpu"},
    {"cuda-graphs-recaptured", "idle-gpu"},
    {"cpu-fallback", "copy-bound"},
    {"cpu-fallback", "cuda-graphs-off"},
    {"cpu-fallback", "idle-gpu"},
}};

// The same across the whole run. What disturbs one phase has disturbed the others too, if not by enough for a finding.
constexpr std::array<std::pair<std::string_view, std::string_view>, 9> kExplainsInRun = {{
    {"busy-cores", "slow-layer"},
    {"busy-cores", "slowing-down"},
    {"busy-cores", "cold-start"},
    {"barrier-wait", "slow-layer"},
    {"page-faults", "slow-layer"},
    {"page-faults", "cold-start"},
    {"slow-sampler", "idle-gpu"},
    {"speculation-loses", "slow-sampler"},
    {"prompt-reprocessed", "prefill-stalls-decode"},
}};

void drop_explained(std::span<const std::pair<std::string_view, std::string_view>> explains,
                    std::vector<Finding>& found) {
  for (const auto& pair : explains) {
    if (std::ranges::count(found, pair.first, &Finding::id) > 0)
      std::erase_if(found, [&](const Finding& f) { return f.id == pair.second; });
  }
}

std::vector<Finding> judge(const Evidence& evidence) {
  std::vector<Finding> found;
  for (const auto& entry : kRules) {
    const auto* rule = std::get_if<StageRule>(&entry);
    if (!rule || !rule->needs(evidence.profile, evidence.stage)) continue;
    if (Verdict verdict = rule->judge(evidence)) found.emplace_back(std::move(*verdict)).stage = evidence.stage_index;
  }
  drop_explained(kExplains, found);
  return found;
}

std::vector<Finding> apply_rules(const Profile& profile) {
  const std::vector<std::optional<Floor>> floors = floors_of(profile);
  std::vector<Finding> all;
  std::vector<Evidence> stages;
  for (uint32_t index = 0; index < profile.stages.size(); ++index) {
    Evidence& evidence =
        stages.emplace_back(Evidence{profile, profile.catalog, index, profile.stages[index], {}, floors});
    for (const uint32_t total : evidence.stage.totals) evidence.totals.push_back(&profile.totals[total]);
    std::ranges::move(judge(evidence), std::back_inserter(all));
  }
  for (const auto& entry : kRules) {
    const auto* rule = std::get_if<RunRule>(&entry);
    if (Verdict verdict = rule && rule->needs(profile) ? rule->judge(profile) : std::nullopt)
      all.push_back(std::move(*verdict));
  }
  drop_explained(kExplainsInRun, all);
  std::ranges::stable_sort(all, std::greater(), &Finding::cost_ns);
  if (Verdict verdict = has::all_time_of_graphs(profile) ? judge_largest_cost(stages, all) : std::nullopt)
    all.push_back(std::move(*verdict));
  return all;
}

}  // namespace

bool stage_has::steps(const Profile& profile, const Stage& stage) {
  // In another tool's file, steps are ggml's only where their tokens are known.
  return has::graphs(profile) && (profile.catalog.run.covers_all_time || stage.tokens) && stage.is_work() &&
         !stage.has_unknown_tokens() && stage.units() > 0 && stage.total_ns >= kLeastStageNs &&
         static_cast<double>(stage.total_ns) >= kLeastShareOfWork * profile.rows_ns;
}

bool stage_has::all_its_time(const Profile& profile, const Stage& stage) {
  return profile.catalog.run.covers_all_time && steps(profile, stage);
}

bool stage_has::telling_ops(const Profile& profile, const Stage& stage) {
  return profile.catalog.run.covers_all_time ? steps(profile, stage)
                                             : stage.rows_ns >= kLeastShareOfWork * profile.rows_ns;
}

std::string Evidence::share_of_stage(double ns) const {
  const std::string share = format_share(ns / total_ns());
  if (stage.phase == Phase::kDraft) return fmt::format("{} of the draft model's {}", share, format_time(total_ns()));
  if (stage.drafting_ns == 0 && stage.phase == Phase::kMixed)
    return share + " of the batches that mix prompts and answers";
  if (stage.drafting_ns == 0) return fmt::format("{} of {}", share, profile.stage_name(stage));
  return fmt::format("{} of the main model's {} of {}", share, format_time(total_ns()), stage.phase.name());
}

std::string Served::share_of_requests(int64_t ns) const {
  return fmt::format("{} of the requests' time{}",
                     format_share(static_cast<double>(ns) / static_cast<double>(totals.total_ns)),
                     profile.requests.totals.size() > 1 ? fmt::format(" in context {}", number) : "");
}

bool Served::matters(int64_t ns) const { return ns >= kLeastStageNs && ns >= totals.total_ns / 5; }

Verdict judge_contexts(const Profile& profile, Verdict (*judge)(const Served& served)) {
  Verdict worst;
  for (const auto& [number, totals] : profile.requests.totals) {
    Verdict verdict = judge({profile, number, totals, context_numbered(profile, number),
                             Program(profile.catalog.run.processes[totals.process], &profile.catalog.run)});
    if (verdict) verdict->sums_requests = verdict->id != "slow-load";
    if (verdict && (!worst || verdict->cost_ns > worst->cost_ns)) worst = std::move(verdict);
  }
  return worst;
}

std::vector<Finding> find_findings(const Profile& profile) {
  std::vector<Finding> distinct;
  for (const model::Caveat& warning : profile.catalog.run.caveats_of(model::Caveat::Kind::kWarning))
    distinct.push_back({warning.id, warning.text, warning.advice, warning.cost_ns});
  // Some of the rows, or times that an experiment has disturbed, are no ground for a verdict.
  if (profile.filter.picks_rows() || !profile.catalog.run.experiments.empty()) return distinct;
  for (Finding& found : apply_rules(profile)) {
    if (std::ranges::count(distinct, found.id, &Finding::id) == 0) distinct.push_back(std::move(found));
  }
  return distinct;
}

}  // namespace opscope::analyze
