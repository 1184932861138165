#include "analyze/diff/pairing.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analyze/profile/context_facts.h"

namespace opscope::analyze {
namespace {

struct Part {
  std::string test;
  uint32_t context = 0;
  std::optional<DepthRange> depths;
  double tokens_per_graph = 0;
  double tokens_per_step = 0;
};

std::map<Phase, std::vector<Part>> parts_of(const Profile& profile) {
  std::map<uint32_t, std::string> tests;
  for (const ContextFacts& facts : describe_contexts(profile)) tests[facts.context] = facts.test;
  std::map<Phase, std::vector<Part>> parts;
  std::map<std::pair<Phase, std::string>, int> repeats;
  for (const Stage& stage : profile.stages) {
    const bool is_asked = std::ranges::count(profile.filter.phases, stage.phase) > 0;
    // A draft model's time counts in the phase that it works for.
    const bool is_own_work = stage.is_work() && stage.phase != Phase::kDraft;
    if (!(is_own_work || is_asked) || stage.units() == 0 || stage.has_unknown_tokens()) continue;
    std::string test = tests[stage.context];
    const int nth = ++repeats[{stage.phase, test}];
    test = test.empty() ? fmt::format("context {}", nth) : nth > 1 ? fmt::format("{} #{}", test, nth) : test;
    std::optional<DepthRange> depths = stage.steps.depths;
    if (depths) depths->first = std::min(depths->first + static_cast<int64_t>(cold_steps_of(stage)), depths->last);
    const auto tokens = static_cast<double>(stage.tokens.value_or(0));
    parts[stage.phase].push_back({test, profile.number_of(stage.context), depths,
                                  tokens / std::max(static_cast<double>(stage.graphs), 1.0),
                                  tokens / std::max(static_cast<double>(stage.steps.count()), 1.0)});
  }
  return parts;
}

// Attention grows with depth, so only the depths that every run reached are compared.
Pairing pair_parts(const Phase& phase, std::string test, const std::vector<const Part*>& parts,
                   std::vector<table::Note>& notes) {
  Pairing pairing{phase, std::move(test), {}, ""};
  DepthRange common{0, INT64_MAX};
  for (const Part* part : parts) {
    if (part->depths) common = {std::max(common.first, part->depths->first), std::min(common.last, part->depths->last)};
  }
  if (common.first > common.last) {
    notes.push_back(
        {"depths-differ",
         fmt::format("The runs' {} shares no context depth, so attention's cost is not comparable.", pairing.name())});
    common = {0, INT64_MAX};
  }
  const auto [fewest, most] = std::ranges::minmax(parts, {}, &Part::tokens_per_graph);
  if (most->tokens_per_graph > 1.25 * fewest->tokens_per_graph) {
    notes.push_back(
        {"batches-differ",
         fmt::format(
             "In {}, the runs' batches differ in size, from {:.0f} to {:.0f} tokens. Larger ones cost less per token.",
             pairing.name(), fewest->tokens_per_graph, most->tokens_per_graph)});
  } else if (const auto [shortest, longest] = std::ranges::minmax(parts, {}, &Part::tokens_per_step);
             longest->tokens_per_step > 1.25 * shortest->tokens_per_step) {
    notes.push_back(
        {"prompts-differ", fmt::format("The runs' {} reads {:.0f} to {:.0f} tokens at a time. The longer reaches "
                                       "deeper, so its attention costs more per token.",
                                       pairing.name(), shortest->tokens_per_step, longest->tokens_per_step)});
  }
  if (common.last != INT64_MAX) pairing.depths = common.text();
  // A batch's depth is where it begins, so prompts that are cut up differently must be taken whole.
  if (phase != Phase::kDecode && most->tokens_per_graph > 1.25 * fewest->tokens_per_graph) common = {0, INT64_MAX};
  for (const Part* part : parts) pairing.stages.emplace_back(StageKey(part->context, phase), common);
  return pairing;
}

}  // namespace

std::vector<Pairing> pair_stages(const std::vector<const DiffInput*>& inputs, std::vector<table::Note>& notes) {
  std::vector<std::map<Phase, std::vector<Part>>> all;
  std::map<Phase, std::vector<std::string>> tests;
  std::map<std::pair<Phase, std::string>, std::vector<const Part*>> parts_of_test;
  all.reserve(inputs.size());
  for (const DiffInput* input : inputs) {
    for (const auto& [phase, parts] : all.emplace_back(parts_of(input->outline))) {
      for (const Part& part : parts) {
        std::vector<const Part*>& twins = parts_of_test[{phase, part.test}];
        if (twins.empty()) tests[phase].push_back(part.test);
        twins.push_back(&part);
      }
    }
  }
  std::vector<Pairing> pairings;
  std::vector<std::string> unpaired;
  for (auto& entry : tests) {
    const Phase phase = entry.first;
    // A phase that each run has once needs no name to match by: tg64 compares with tg128.
    const bool single = std::ranges::all_of(all, [&](auto& parts) { return parts[phase].size() == 1; });
    if (single) {
      entry.second = {""};
      for (auto& parts : all) parts_of_test[{phase, ""}].push_back(parts[phase].data());
    }
    for (const std::string& test : entry.second) {
      const std::vector<const Part*>& found = parts_of_test[{phase, test}];
      if (found.size() == all.size()) pairings.push_back(pair_parts(phase, test, found, notes));
      if (found.size() != all.size()) unpaired.push_back(Pairing{phase, test, {}, ""}.name());
    }
  }
  if (!unpaired.empty())
    notes.push_back({"unpaired", fmt::format("Not in every capture, and so left out: {}.", fmt::join(unpaired, ", "))});
  return pairings;
}

}  // namespace opscope::analyze
