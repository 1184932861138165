#include "analyze/profile/context_facts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "analyze/profile/token_time.h"

namespace opscope::analyze {
namespace {

void inspect(const model::Catalog& catalog, const model::Graph& graph, ContextFacts& facts) {
  for (const model::Tensor& tensor : graph.tensors) {
    facts.flash_attention = facts.flash_attention || catalog.strings[tensor.op] == "FLASH_ATTN_EXT";
    if (facts.kv_type.empty() && catalog.strings[tensor.name].starts_with("cache_k"))
      facts.kv_type = catalog.strings[tensor.type];
  }
}

// A tied embedding is loaded twice under one name, and the scheduler's copy of a weight has that name too.
void add_weights(const model::Catalog& catalog, const model::Graph& graph, std::map<std::string, double>& elements) {
  for (const model::Tensor& tensor : std::span(graph.tensors).subspan(graph.node_count)) {
    if (catalog.strings[tensor.op] != "NONE" || !is_weight(catalog, graph, tensor) ||
        is_kv_cache(catalog, graph, tensor))
      continue;
    if (const std::string name = plain_name(catalog.strings[tensor.name]); !is_unnamed(name))
      elements[name] = std::max(elements[name], tensor.elements());
  }
}

// llama.cpp's second word is a guess from the number of layers: it calls SmolLM2-135M `llama 256M Q8_0`.
std::string title_of(const model::Catalog& catalog, const model::Context& context, double parameters) {
  std::string name = model_name(catalog, context);
  if (parameters <= 0) return name;
  const auto [unit, letter] = parameters >= 999.5e6   ? std::pair(1e9, 'B')
                              : parameters >= 999.5e3 ? std::pair(1e6, 'M')
                                                      : std::pair(1e3, 'K');
  const std::string count = format_number(parameters / unit) + letter;
  const size_t first_space = name.find(' ');
  if (context.model.empty() || first_space == std::string::npos) return name.empty() ? count : name + " " + count;
  return name.replace(first_space + 1, name.find(' ', first_space + 1) - first_space - 1, count);
}

}  // namespace

std::vector<ContextFacts> describe_contexts(const Profile& profile) {
  const model::Catalog& catalog = profile.catalog;
  std::map<uint32_t, ContextFacts> by_number;
  std::map<uint32_t, std::set<std::string>> backends;
  std::map<uint32_t, std::map<std::string, double>> elements_of_weights;
  std::set<std::pair<uint32_t, uint32_t>> families_seen;
  for (const SplitTotal& split : profile.splits) {
    const model::ContextId context = profile.stages[split.stage].context;
    if (context == model::kNone) continue;
    ContextFacts& facts = by_number[profile.number_of(context)];
    facts.context = context;
    facts.threads = std::max(facts.threads, split.threads);
    if (split.graph == model::kNone || !families_seen.emplace(context, catalog.graphs[split.graph].family).second)
      continue;
    backends[context].insert(catalog.strings[split.backend]);
    inspect(catalog, catalog.graphs[split.graph], facts);
    add_weights(catalog, catalog.graphs[split.graph], elements_of_weights[context]);
  }
  std::vector<ContextFacts> all;
  for (auto& [number, facts] : by_number) {
    facts.backends = fmt::format("{}", fmt::join(backends[facts.context], "+"));
    for (const auto& [name, elements] : elements_of_weights[facts.context]) facts.parameters += elements;
    facts.model_title = title_of(catalog, catalog.contexts[facts.context], facts.parameters);
    facts.test = profile.survey.test_of(number);
    all.push_back(std::move(facts));
  }
  return all;
}

std::string model_name(const model::Catalog& catalog, const model::Context& context) {
  const std::vector<std::string>& command = catalog.run.processes[context.process].command;
  const auto flag = std::ranges::find(command, "--model");
  if (!context.model.empty() || command.end() - flag < 2) return context.model;
  // Ollama's files are named by their hash, whose first digits tell them apart.
  constexpr size_t kMostLetters = 19;
  const std::string name(base::file_name_of(flag[1]));
  return name.starts_with("sha256-") ? name.substr(0, kMostLetters) : name;
}

const model::Context& context_numbered(const Profile& profile, uint32_t number) {
  return profile.catalog.contexts.at(
      static_cast<size_t>(std::ranges::find(profile.context_numbers, number) - profile.context_numbers.begin()));
}

size_t cold_steps_of(const Stage& stage) {
  constexpr size_t kMostCold = kEarlySteps;
  if (stage.phase != Phase::kDecode || !uses_device(stage) || stage.steps.count() < 3 * kMostCold) return 0;
  const double limit_ns = 2 * stage.steps.durations_ns.median();
  size_t cold = kMostCold;
  while (cold > 0 && static_cast<double>(stage.steps.first_durations_ns[cold - 1]) <= limit_ns) --cold;
  return cold;
}

}  // namespace opscope::analyze
