#include "analyze/diff/totals.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analyze/diff/changes.h"
#include "analyze/profile/has.h"
#include "analyze/profile/rates.h"
#include "analyze/tables/grouping.h"
#include "analyze/tables/tables.h"
#include "base/statistics.h"
#include "table/units.h"

namespace opscope::analyze {
namespace {

struct Total {
  double ns = 0;
  std::string unit = {};
  double calls = 0;
  double relative_error = 0;  // from the file's own repetitions, or else guessed from its length
  double tokens = 0;          // in a run, for a time per run that grows with them
  double whole_ns = 0;        // for a row: of all the rows that it is a share of
};
// In the file's order.
using Totals = std::vector<std::pair<std::string, Total>>;

Total total_of(const model::PhaseTotal& part) {
  const auto total_ns = static_cast<double>(part.total_ns);
  const double rate = part.rate_per_request().value_or(0);
  // A log need not say where its program computed, so it gets the CPU's allowance, which is the larger.
  const double guessed_error = noise_of_cpu_run(total_ns);
  if (rate <= 0) return {total_ns / static_cast<double>(std::max<int64_t>(part.runs, 1)), "run", 0, guessed_error};
  if (!part.tokens_per_second_deviation) return {1e9 / rate, "token", 0, guessed_error};
  // llama-bench repeats a test five times unless told otherwise.
  const double repetitions = part.samples_ns.empty() ? 5 : static_cast<double>(part.samples_ns.size());
  return {1e9 / rate, "token", 0, *part.tokens_per_second_deviation / rate / std::sqrt(repetitions)};
}

// Of the whole that the part is, or lies directly within.
double tokens_per_run(const std::vector<model::PhaseTotal>& parts, uint32_t index) {
  const uint32_t whole = parts[index].role == model::PhaseRole::kWhole ? index : parts[index].parent;
  if (whole == model::kNone) return 0;
  double tokens = 0;
  for (const model::PhaseTotal& part : parts)
    tokens += part.parent == whole ? static_cast<double>(part.tokens.value_or(0)) : 0;
  return tokens / static_cast<double>(std::max<int64_t>(parts[whole].runs, 1));
}

// A server's log counts sampling in its time of a token. Those of llama-completion and whisper.cpp list it apart, and
// time only their calls of the model.
bool lists_sampling_apart(const Profile& log) {
  return std::ranges::any_of(log.catalog.phase_totals,
                             [](const model::PhaseTotal& part) { return part.name.starts_with("sampl"); });
}

std::optional<double> ns_per_token_in_calls(const Stage& stage) {
  if (stage.tokens.value_or(0) <= 0) return std::nullopt;
  const int64_t outside_calls_ns = stage.budget[Activity::kSampling] + stage.budget[Activity::kBetween];
  return static_cast<double>(stage.waited_ns() - outside_calls_ns) / stage.units();
}

// What the compared files need of each other, so that they name and count alike.
struct SharedBasis {
  bool has_capture = false;
  bool times_only_calls = false;
};

// A log times each request by itself, so a capture's are timed likewise. Of several models, the slowest stands for all.
std::map<Phase, double> ns_per_token_by_phase(const Profile& profile, SharedBasis basis) {
  std::map<Phase, double> slowest;
  for (const Stage& stage : profile.stages) {
    const std::vector<Phase> phases =
        stage.phase == Phase::kMixed ? std::vector<Phase>{Phase::kPrefill, Phase::kDecode} : std::vector{stage.phase};
    for (const Phase& phase : phases) {
      const std::optional<double> ns = basis.times_only_calls && phase == stage.phase
                                           ? ns_per_token_in_calls(stage)
                                           : ns_per_token_of_request(profile, stage.context, phase);
      if (ns && stage.is_work() && phase != Phase::kDraft) slowest[phase] = std::max(slowest[phase], *ns);
    }
  }
  return slowest;
}

// For the ops of a trace or a profiler's log.
double guessed_error_of_ops(const Profile& profile, bool on_device) {
  return on_device ? 0 : noise_of_cpu_run(profile.whole_of(false));
}

Totals phases_of(const Profile& profile, SharedBasis basis) {
  Totals totals;
  const std::vector<model::PhaseTotal>& parts = profile.catalog.phase_totals;
  const bool counts_tokens = std::ranges::any_of(parts, [](auto& part) { return part.tokens.has_value(); });
  std::map<std::string, int> uses;
  for (const model::PhaseTotal& part : parts) ++uses[part.name];
  for (const model::PhaseTotal& part : parts) {
    const auto is_named = [&](const Phase& phase) { return phase.name() == part.name; };
    // As in a capture, loading depends on the disk's cache, and is compared only on request.
    const bool is_work =
        part.role != model::PhaseRole::kPart && !part.name.starts_with("load") && part.name != "session set-up";
    if (profile.filter.phases.empty() ? !is_work : std::ranges::none_of(profile.filter.phases, is_named)) continue;
    std::string name = uses[part.name] > 1 && !part.settings.empty() ? part.name + " " + part.settings : part.name;
    if (basis.has_capture) name = name == "prompt eval" ? "prefill" : name == "eval" ? "decode" : name;
    Total& total = totals.emplace_back(name, total_of(part)).second;
    if (total.unit == "run" && counts_tokens)
      total.tokens = tokens_per_run(parts, static_cast<uint32_t>(&part - parts.data()));
  }
  double op_ns = 0;
  for (const Stage& stage : profile.stages) op_ns += stage.op_ns;
  for (const auto& [phase, ns] : ns_per_token_by_phase(profile, basis))
    totals.emplace_back(phase.name(), Total{ns, "token"});
  if (profile.device_rows_ns) {
    totals.emplace_back("GPU ops and copies", Total{profile.whole_of(true), "file"});
    totals.emplace_back("host ops", Total{profile.whole_of(false), "file", 0, guessed_error_of_ops(profile, false)});
  } else if (op_ns > 0) {
    const bool on_device = !profile.survey.device_backends.empty();
    totals.emplace_back("all ops", Total{op_ns, "file", 0, guessed_error_of_ops(profile, on_device)});
  }
  return totals;
}

Totals rows_of(const Profile& profile, std::string_view key) {
  const Table table = rows_table(profile, grouping_named(key));
  std::map<std::string, Total> sums;
  for (const Cells& row : table.rows) {
    const std::optional<std::string> kind = table.get<std::string>(row, "kind");
    if (kind == "other" || kind == "phase") continue;
    const std::string backend = table.get<std::string>(row, "backend").value_or("");
    const bool on_device = std::ranges::count(profile.survey.device_backends, backend) > 0;
    const bool is_launched = profile.device_rows_ns && kind == "op" && on_device;
    Total& sum = sums[table.get<std::string>(row, "name").value_or("") + (is_launched ? " on the GPU" : "")];
    const bool nests = kind == "frame" || profile.survey.ops_nest;
    sum.ns += static_cast<double>(table.get<int64_t>(row, nests ? "self_ns" : "total_ns").value_or(0));
    sum.calls += static_cast<double>(table.get<int64_t>(row, "calls").value_or(0));
    sum.relative_error = guessed_error_of_ops(profile, on_device);
    sum.whole_ns = profile.whole_of(on_device);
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
  base::Estimate estimate = estimate_from_runs(values, std::hypot(kAssumedRunNoise, runs[0].relative_error));
  if (runs.size() == 1) estimate.variance += std::pow(kRowNoiseAsShareOfPhase * runs[0].whole_ns, 2);
  return estimate;
}

}  // namespace

TotalChanges compare_totals(const ProfilesOfSides& sides, std::string_view key) {
  const auto on_either_side = [&](auto holds) {
    return std::ranges::any_of(sides[0], holds) || std::ranges::any_of(sides[1], holds);
  };
  const SharedBasis basis{on_either_side(has::steps), on_either_side(lists_sampling_apart)};
  std::array<std::vector<Totals>, 2> phases;
  std::array<std::vector<Totals>, 2> rows;
  for (size_t side = 0; side < 2; ++side) {
    for (const Profile& profile : sides[side]) {
      phases[side].push_back(phases_of(profile, basis));
      rows[side].push_back(rows_of(profile, key));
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
    const bool is_on_one_side = runs[0].empty() || runs[1].empty();
    for (size_t side = 0; side < 2; ++side) {
      runs[side].resize(rows[side].size());
      calls[side] += runs[side][0].calls;
    }
    const std::string detail =
        fmt::format("{} → {} calls", format_count(runs[0][0].calls), format_count(runs[1][0].calls));
    changes.rows.push_back({name, estimate_of(runs[0]), estimate_of(runs[1]),
                            runs[0][0].calls == runs[1][0].calls ? "" : detail, is_on_one_side});
  }
  share_error_rate(changes.rows);
  if (std::ranges::max(calls) > 1.25 * std::ranges::min(calls)) {
    changes.notes.push_back(
        {"work-differs", fmt::format("A has {} calls and B has {}, so their totals may not be for the same work.",
                                     format_count(calls[0]), format_count(calls[1]))});
  }
  return changes;
}

}  // namespace opscope::analyze
