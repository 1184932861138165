#include "analyze/context_facts.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analyze/llama_phases.h"
#include "analyze/token_time.h"
#include "base/statistics.h"

namespace opscope::analyze {
namespace {

// From the first timed repetition, which ends where the depth falls back.
std::string name_test(const std::vector<const Step*>& steps) {
  int64_t prompt = 0;
  int64_t generated = 0;
  std::optional<int64_t> start_depth;
  for (const Step* step : steps) {
    if (step->phase != Phase::kPrefill && step->phase != Phase::kDecode) continue;
    if (start_depth && step->depth.value_or(0) <= *start_depth) break;
    start_depth = start_depth.value_or(step->depth.value_or(0));
    (step->phase == Phase::kPrefill ? prompt : generated) += step->tokens.value_or(0);
  }
  std::string name = prompt ? fmt::format("pp{}", prompt) : "";
  if (generated) name += fmt::format("{}tg{}", prompt ? "+" : "", generated);
  return start_depth > 0 ? fmt::format("{} @ d{}", name, *start_depth) : name;
}

void inspect(const model::Trace& trace, const model::Graph& graph, ContextFacts& facts) {
  for (const model::Tensor& tensor : graph.tensors) {
    facts.flash_attention = facts.flash_attention || trace.strings[tensor.op] == "FLASH_ATTN_EXT";
    if (facts.kv_type.empty() && trace.strings[tensor.name].starts_with("cache_k"))
      facts.kv_type = trace.strings[tensor.type];
  }
}

}  // namespace

std::vector<ContextFacts> describe_contexts(const Profile& profile) {
  const model::Trace& trace = profile.trace;
  std::map<uint32_t, ContextFacts> by_number;
  std::map<uint32_t, std::set<std::string>> backends;
  std::set<std::pair<uint32_t, uint32_t>> families_seen;
  for (const model::Split& split : trace.splits) {
    const uint32_t stage = profile.stage_of_span(split.span);
    const uint32_t context = stage == model::kNone ? model::kNone : profile.stages[stage].context;
    if (context == model::kNone) continue;
    ContextFacts& facts = by_number[profile.timeline.number_of(context)];
    facts.context = context;
    facts.threads = std::max(facts.threads, split.threads);
    if (split.graph == model::kNone || !families_seen.emplace(context, trace.graphs[split.graph].family).second)
      continue;
    backends[context].insert(trace.strings[split.backend]);
    inspect(trace, trace.graphs[split.graph], facts);
  }
  std::map<uint32_t, std::vector<const Step*>> steps_of_context;
  for (const Step& step : profile.timeline.steps) steps_of_context[step.context].push_back(&step);
  std::vector<ContextFacts> all;
  for (auto& [number, facts] : by_number) {
    facts.backends = fmt::format("{}", fmt::join(backends[facts.context], "+"));
    if (is_llama_bench(trace.run.processes[trace.contexts[facts.context].process]))
      facts.test = name_test(steps_of_context[facts.context]);
    all.push_back(std::move(facts));
  }
  return all;
}

std::optional<DepthRange> depths_of(const Profile& profile, const Stage& stage) {
  std::optional<DepthRange> range;
  for (const uint32_t index : stage.steps) {
    const std::optional<int64_t> depth = profile.timeline.steps[index].depth;
    if (depth)
      range = range ? DepthRange{std::min(range->first, *depth), std::max(range->last, *depth)}
                    : DepthRange{*depth, *depth};
  }
  return range;
}

size_t cold_steps_of(const Profile& profile, const Stage& stage) {
  constexpr size_t kMostCold = 3;
  if (stage.phase != Phase::kDecode || !uses_device(stage) || stage.steps.size() < 3 * kMostCold) return 0;
  std::vector<double> durations_ns;
  for (const uint32_t step : stage.steps)
    durations_ns.push_back(static_cast<double>(profile.timeline.steps[step].duration_ns()));
  const double limit_ns = 2 * base::median(durations_ns);
  size_t cold = kMostCold;
  while (cold > 0 && durations_ns[cold - 1] <= limit_ns) --cold;
  return cold;
}

}  // namespace opscope::analyze
