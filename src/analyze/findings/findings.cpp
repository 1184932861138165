#include "analyze/findings/findings.h"

#include <algorithm>

#include "analyze/declared/sums.h"
#include "analyze/findings/rule.h"
#include "analyze/llama_phases.h"

namespace opscope::analyze {
namespace {

constexpr std::array kRules = {bandwidth_bound,    below_roof,      cpu_fallback,           room_on_device, copy_bound,
                               idle_gpu,           cuda_graphs_off, cuda_graphs_recaptured, barrier_wait,   busy_cores,
                               attention_at_depth, page_faults,     slowing_down,           slow_layer};

// The others need buffers, threads or the driver's calls, which only a capture has.
constexpr std::array kRulesForImports = {copy_bound, slowing_down, slow_layer};

// A stage that is shorter than this, or a sliver of the run's work, is mostly start-up and noise.
constexpr int64_t kLeastStageNs = 50'000'000;
constexpr double kLeastShareOfWork = 0.02;

// The first of each pair is a cause of the second, which would only repeat it with worse advice.
constexpr std::array<std::pair<std::string_view, std::string_view>, 10> kExplains = {{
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

std::vector<Finding> judge(const Evidence& evidence) {
  std::vector<Finding> found;
  for (const auto rule : kRules) {
    if (evidence.trace.imported && std::ranges::count(kRulesForImports, rule) == 0) continue;
    if (Verdict verdict = rule(evidence)) found.push_back(std::move(*verdict));
  }
  for (const auto& pair : kExplains) {
    if (std::ranges::count(found, pair.first, &Finding::id) > 0)
      std::erase_if(found, [&](const Finding& f) { return f.id == pair.second; });
  }
  return found;
}

}  // namespace

std::string Evidence::flag(std::string_view usual, std::string_view in_bench) const {
  return std::string(is_llama_bench(process()) ? in_bench : usual);
}

std::vector<Finding> find_findings(const Profile& profile) {
  // These rules' advice is about ggml.
  if (profile.filter.picks_rows() || is_declared_only(profile.trace)) return {};
  if (!profile.trace.run.experiments.empty()) return {};
  const std::vector<std::optional<Floor>> floors = floors_of(profile);
  std::vector<Finding> all;
  for (uint32_t index = 0; index < profile.stages.size(); ++index) {
    const Stage& stage = profile.stages[index];
    const auto total_ns = static_cast<double>(stage.total_ns);
    if (!stage.is_work() || stage.total_ns < kLeastStageNs || stage.units() == 0 ||
        total_ns < kLeastShareOfWork * profile.rows_ns)
      continue;
    // Another tool's file can be judged only where it shows ggml's graphs one by one.
    if (profile.trace.imported && !stage.tokens) continue;
    Evidence evidence{profile, profile.trace, index, stage, {}, floors};
    for (const uint32_t total : stage.totals) evidence.totals.push_back(&profile.totals[total]);
    for (Finding& found : judge(evidence)) all.emplace_back(std::move(found)).stage = index;
  }
  std::ranges::stable_sort(all, std::greater(), &Finding::cost_ns);
  std::vector<Finding> distinct;
  for (Finding& found : all) {
    if (std::ranges::count(distinct, found.id, &Finding::id) == 0) distinct.push_back(std::move(found));
  }
  return distinct;
}

}  // namespace opscope::analyze
