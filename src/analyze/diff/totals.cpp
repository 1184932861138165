#include "analyze/diff/totals.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyze/diff/changes.h"
#include "analyze/tables/grouping.h"
#include "analyze/tables/tables.h"
#include "analyze/units.h"
#include "base/error.h"
#include "base/statistics.h"

namespace opscope::analyze {
namespace {

struct Total {
  double ns = 0;
  std::string unit = {};
  double calls = 0;
  double relative_error = 0;  // of the mean, where the file shows one
  double tokens = 0;          // in a run, for a time per run that grows with them
};
// In the file's order.
using Totals = std::vector<std::pair<std::string, Total>>;

Total total_of(const model::LoggedStage& stage) {
  const auto total_ns = static_cast<double>(stage.total_ns);
  const double rate = stage.tokens_per_second.value_or(0);
  if (rate <= 0) return {total_ns / static_cast<double>(std::max<int64_t>(stage.runs, 1)), "run"};
  // llama-bench repeats a test five times unless told otherwise.
  const double repetitions = stage.samples_ns.empty() ? 5 : static_cast<double>(stage.samples_ns.size());
  return {1e9 / rate, "token", 0, stage.tokens_per_second_deviation.value_or(0) / rate / std::sqrt(repetitions)};
}

// Of the whole that the stage is, or lies directly within.
double tokens_per_run(const std::vector<model::LoggedStage>& stages, uint32_t index) {
  const uint32_t whole = stages[index].role == model::StageRole::kWhole ? index : stages[index].parent;
  if (whole == model::kNone) return 0;
  double tokens = 0;
  for (const model::LoggedStage& stage : stages)
    tokens += stage.parent == whole ? static_cast<double>(stage.tokens.value_or(0)) : 0;
  return tokens / static_cast<double>(std::max<int64_t>(stages[whole].runs, 1));
}

Totals phases_of(const Profile& profile, bool beside_capture) {
  Totals totals;
  const std::vector<model::LoggedStage>& stages = profile.trace.imported.stages;
  const bool counts_tokens = std::ranges::any_of(stages, [](auto& stage) { return stage.tokens.has_value(); });
  std::map<std::string, int> uses;
  for (const model::LoggedStage& stage : stages) ++uses[stage.name];
  for (const model::LoggedStage& stage : stages) {
    const auto is_named = [&](Phase phase) { return name_of(phase) == stage.name; };
    // As in a capture, loading depends on the disk's cache, and is compared only on request.
    const bool is_work = stage.role != model::StageRole::kPart && !stage.name.starts_with("load");
    if (profile.filter.phases.empty() ? !is_work : std::ranges::none_of(profile.filter.phases, is_named)) continue;
    std::string name = uses[stage.name] > 1 && !stage.settings.empty() ? stage.name + " " + stage.settings : stage.name;
    if (beside_capture) name = name == "prompt eval" ? "prefill" : name == "eval" ? "decode" : name;
    Total& total = totals.emplace_back(name, total_of(stage)).second;
    if (total.unit == "run" && counts_tokens)
      total.tokens = tokens_per_run(stages, static_cast<uint32_t>(&stage - stages.data()));
  }
  double op_ns = 0;
  for (const Stage& stage : profile.stages) {
    op_ns += stage.op_ns;
    if (stage.is_work() && stage.tokens > 0)
      totals.emplace_back(name_of(stage.phase), Total{static_cast<double>(stage.total_ns) / stage.units(), "token"});
  }
  if (op_ns > 0) totals.emplace_back("all ops", Total{op_ns, "file"});
  return totals;
}

Totals rows_of(const Profile& profile, std::string_view key) {
  const Table table = rows_table(profile, grouping_named(key));
  std::map<std::string, Total> sums;
  for (const Cells& row : table.rows) {
    const std::optional<std::string> kind = table.get<std::string>(row, "kind");
    if (kind == "other" || kind == "phase") continue;
    Total& sum = sums[table.get<std::string>(row, "name").value_or("")];
    const bool nests = kind == "frame" || !profile.trace.imported.nested_ns.empty();
    sum.ns += static_cast<double>(table.get<int64_t>(row, nests ? "self_ns" : "total_ns").value_or(0));
    sum.calls += static_cast<double>(table.get<int64_t>(row, "calls").value_or(0));
  }
  return {sums.begin(), sums.end()};
}

using Runs = std::array<std::vector<Total>, 2>;  // by side

std::vector<std::pair<std::string, Runs>> gather(const std::array<std::vector<Totals>, 2>& sides) {
  std::vector<std::pair<std::string, Runs>> all;
  std::map<std::string, size_t> index;
  for (size_t side = 0; side < 2; ++side) {
    for (const Totals& run : sides[side]) {
      for (const auto& [name, total] : run) {
        if (index.try_emplace(name, all.size()).second) all.emplace_back(name, Runs());
        all[index[name]].second[side].push_back(total);
      }
    }
  }
  return all;
}

bool tokens_differ(const Runs& runs) {
  std::array<double, 2> means{};
  for (size_t side = 0; side < 2; ++side) {
    for (const Total& run : runs[side]) means[side] += run.tokens / static_cast<double>(runs[side].size());
  }
  return std::ranges::max(means) > 1.01 * std::ranges::min(means);
}

base::Estimate estimate_of(const std::vector<Total>& runs) {
  std::vector<double> values;
  for (const Total& run : runs) values.push_back(run.ns);
  return Sample{{}, {}, std::hypot(kAssumedRunNoise, runs[0].relative_error)}.estimate(values);
}

}  // namespace

bool has_only_totals(const DiffInput& input) { return input.trace.imported && input.trace.calls.empty(); }

TotalChanges compare_totals(const DiffSide& a, const DiffSide& b, const DiffOptions& options) {
  const auto has_steps = [](const DiffInput& input) { return !has_only_totals(input); };
  const bool beside_capture = std::ranges::any_of(a, has_steps) || std::ranges::any_of(b, has_steps);
  std::array<std::vector<Totals>, 2> phases;
  std::array<std::vector<Totals>, 2> rows;
  for (size_t side = 0; side < 2; ++side) {
    for (const DiffInput& input : side == 0 ? a : b) {
      if (!input.trace.imported.stacks.empty() && !input.trace.imported.ns_per_weight)
        throw base::usage_error(input.name + " holds stacks of no known unit; give it, as in --weight 1us");
      const Profile profile(input.trace, input.timeline, options.filter);
      phases[side].push_back(phases_of(profile, beside_capture));
      rows[side].push_back(rows_of(profile, options.by));
    }
  }

  TotalChanges changes;
  std::vector<std::string> unpaired;
  std::vector<std::string> unequal;
  for (const auto& [name, runs] : gather(phases)) {
    if (runs[0].empty() || runs[1].empty() || runs[0][0].unit != runs[1][0].unit) {
      unpaired.push_back(name);
    } else if (tokens_differ(runs)) {
      unequal.push_back(name);
    } else {
      changes.phases.push_back({name, estimate_of(runs[0]), estimate_of(runs[1]), runs[0][0].unit});
    }
  }
  if (!unpaired.empty())
    changes.notes.push_back(
        {"unpaired", fmt::format("Not on both sides, and so left out: {}.", fmt::join(unpaired, ", "))});
  if (!unequal.empty()) {
    changes.notes.push_back({"tokens-differ", fmt::format("The runs differ in their number of tokens, so what is not "
                                                          "timed per token is left out: {}.",
                                                          fmt::join(unequal, ", "))});
  }
  if (rows[0][0].empty() || rows[1][0].empty()) return changes;

  std::array<double, 2> calls{};
  for (auto& [name, runs] : gather(rows)) {
    for (size_t side = 0; side < 2; ++side) {
      runs[side].resize(rows[side].size());
      calls[side] += runs[side][0].calls;
    }
    const std::string detail =
        fmt::format("{} → {} calls", format_count(runs[0][0].calls), format_count(runs[1][0].calls));
    changes.rows.push_back(
        {name, estimate_of(runs[0]), estimate_of(runs[1]), runs[0][0].calls == runs[1][0].calls ? "" : detail});
  }
  std::ranges::stable_sort(changes.rows, std::greater(),
                           [](const Change& row) { return std::abs(row.interval().value); });
  if (std::ranges::max(calls) > 1.25 * std::ranges::min(calls)) {
    changes.notes.push_back(
        {"work-differs", fmt::format("A has {} calls and B has {}, so their totals may not be for the same work.",
                                     format_count(calls[0]), format_count(calls[1]))});
  }
  return changes;
}

}  // namespace opscope::analyze
