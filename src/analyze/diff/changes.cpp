#include "analyze/diff/changes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "analyze/notes.h"
#include "analyze/tables/tables.h"
#include "base/statistics.h"

namespace opscope::analyze {
namespace {

constexpr double kLeastStandingOut = 0.04;

using RowValues = std::array<std::vector<double>, 2>;  // by side, then run

// Most noise speeds up or slows down all of a run's ops alike. This is that factor for each run: the median, over the
// larger rows, of a row's time against its usual. Empty if there are too few rows or runs to tell.
RowValues speeds_of_runs(const std::vector<RowValues>& rows, double total_ns) {
  std::array<std::vector<std::vector<float>>, 2> ratios;
  std::vector<float> weights;
  for (const RowValues& row : rows) {
    const double usual_ns = base::median(row[0] + row[1]);
    if (usual_ns < 0.02 * total_ns || std::ranges::min(row[0] + row[1]) <= 0) continue;
    weights.push_back(static_cast<float>(usual_ns));
    for (size_t side = 0; side < 2; ++side) {
      ratios[side].resize(row[side].size());
      for (size_t run = 0; run < row[side].size(); ++run)
        ratios[side][run].push_back(static_cast<float>(row[side][run] / usual_ns));
    }
  }
  RowValues speeds;
  if (ratios[0].size() < 3 || ratios[1].size() < 3 || weights.size() < 4) return speeds;
  // Larger rows are steadier. But none counts for more than the third largest, or it could be its own measure.
  std::array<float, 3> largest{};
  std::ranges::partial_sort_copy(weights, largest, std::greater());
  for (float& weight : weights) weight = std::min(weight, largest.back());
  for (size_t side = 0; side < 2; ++side) {
    for (const std::vector<float>& run : ratios[side])
      speeds[side].push_back(base::weighted_percentile(run, weights, 0.5));
  }
  return speeds;
}

std::optional<base::Interval> change_against_rest(RowValues row, const RowValues& speeds, double error_rate) {
  if (speeds[0].empty()) return std::nullopt;
  for (size_t side = 0; side < 2; ++side)
    std::ranges::transform(row[side], speeds[side], row[side].begin(), std::divides());
  const base::Estimate a = base::estimate_trimmed_mean(row[0]);
  const base::Interval change = base::difference(a, base::estimate_trimmed_mean(row[1]), error_rate);
  return a.value > 0
             ? std::optional(base::Interval{change.value / a.value, change.low / a.value, change.high / a.value})
             : std::nullopt;
}

std::set<Label> labels_of(const Sample& sample) {
  std::set<Label> all;
  for (const RunSample& run : sample.runs) {
    for (const auto& [label, measure] : run.rows) all.insert(label);
  }
  return all;
}

void set_disturbed_runs_aside(size_t pairing, const std::string& name, SideSamples& samples) {
  const Sample& any = samples.by_key.begin()->second[pairing];
  const std::vector<size_t> numbers = any.disturbed_runs();
  if (numbers.empty()) return;
  const bool had_rivals = std::ranges::any_of(any.runs, &RunSample::had_rivals);
  const std::string which = any.runs.size() == 1
                                ? "the run was"
                                : fmt::format("run{} {} {}", numbers.size() == 1 ? "" : "s", fmt::join(numbers, ", "),
                                              numbers.size() == 1 ? "was" : "were");
  bool is_left_out = false;
  for (auto& [key, of_key] : samples.by_key) is_left_out = of_key[pairing].leave_out(numbers);
  samples.notes.push_back(
      {"disturbed", fmt::format("In {}, {} disturbed{}, and {}.", name, which, had_rivals ? " by other programs" : "",
                                is_left_out ? "left out" : "so the intervals are wide. Repeat it on an idle machine")});
}

}  // namespace

SideSamples take_samples(const DiffSide& side, size_t first_capture, const std::vector<Pairing>& pairings,
                         const std::vector<std::string>& keys) {
  SideSamples samples;
  for (size_t run = 0; run < side.size(); ++run) {
    FilteredRun paired = side[run].run;
    for (const Pairing& pairing : pairings) paired.filter.stages.insert(pairing.stages[first_capture + run]);
    const Profile profile = paired.sum_up();
    std::ranges::move(notes_on_run(profile), std::back_inserter(samples.notes));
    std::map<StageKey, size_t> index_of;
    for (size_t i = 0; i < profile.stages.size(); ++i)
      index_of[{profile.number_of(profile.stages[i].context), profile.stages[i].phase}] = i;
    for (const std::string& key : keys) {
      std::vector<Measures> measures = measure_stages(profile, key);
      std::vector<Sample>& of_key = samples.by_key.try_emplace(key, pairings.size()).first->second;
      for (size_t i = 0; i < pairings.size(); ++i) {
        // The depths that all runs have in common may lie between two steps of this one.
        const auto found = index_of.find(pairings[i].stages[first_capture + run].first);
        RunSample sample = found == index_of.end()
                               ? RunSample()
                               : sample_of(profile, profile.stages[found->second], std::move(measures[found->second]));
        sample.number = run + 1;
        of_key[i].runs.push_back(std::move(sample));
      }
    }
  }
  for (size_t i = 0; i < pairings.size(); ++i) set_disturbed_runs_aside(i, pairings[i].name(), samples);
  return samples;
}

bool Difference::stands_out() const {
  return against_rest && against_rest->excludes_zero() && std::abs(against_rest->value) >= kLeastStandingOut;
}

std::string Difference::verdict() const {
  if (is_beyond_noise()) return by_ns() > 0 ? "slower" : "faster";
  if (stands_out()) return against_rest->value > 0 ? "slower than the rest" : "faster than the rest";
  return "within noise";
}

std::vector<Difference> changes_per_request(const DiffSide& a, const DiffSide& b) {
  std::map<size_t, RowValues> of_model;  // by its place among those that generated
  bool shares_batches = false;
  for (size_t side = 0; side < 2; ++side) {
    for (const DiffInput& input : side == 0 ? a : b) {
      const Filter& filter = input.outline.filter;
      if (filter.picks_rows() ||
          !(filter.phases.empty() || std::ranges::count(filter.phases, Phase(Phase::kDecode)) > 0))
        return {};
      size_t place = 0;
      for (const auto& [context, totals] : input.outline.requests.totals) {
        shares_batches = shares_batches || totals.shares_batches;
        if (totals.later_tokens > 0 && !totals.has_unknown_tokens)
          of_model[place++][side].push_back(static_cast<double>(totals.generation_ns) /
                                            static_cast<double>(totals.later_tokens));
      }
    }
  }
  std::vector<Difference> changes;
  for (const auto& [place, values] : of_model) {
    if (!shares_batches || values[0].size() != a.size() || values[1].size() != b.size()) continue;
    changes.push_back({"decode", estimate_from_runs(values[0], kAssumedRunNoise),
                       estimate_from_runs(values[1], kAssumedRunNoise),
                       of_model.size() > 1 ? fmt::format("per request, model {}", place + 1) : "per request"});
  }
  return changes;
}

void share_error_rate(std::vector<Difference>& rows) {
  constexpr double kRateOfAllRows = 0.1;
  constexpr double kLeastRate = 1e-5;
  double whole_ns = 0;
  for (const Difference& row : rows) whole_ns += row.a.value + row.b.value;
  for (Difference& row : rows)
    row.error_rate =
        std::clamp(kRateOfAllRows * (row.a.value + row.b.value) / std::max(whole_ns, 1.0), kLeastRate, row.error_rate);
  std::ranges::stable_sort(rows, std::greater(), [](const Difference& row) { return std::abs(row.by_ns()); });
}

std::vector<Difference> changes_by_row(const Sample& a, const Sample& b) {
  const std::map<Label, std::string> names = match_labels(labels_of(a), labels_of(b));
  struct Side {
    std::vector<Measure> of_runs;
    std::set<std::string> details;  // empty unless it ran an op
  };
  std::map<std::string, std::array<Side, 2>> rows;
  for (const auto& [label, name] : names)
    rows[name] = {Side{std::vector<Measure>(a.runs.size()), {}}, Side{std::vector<Measure>(b.runs.size()), {}}};
  for (size_t side = 0; side < 2; ++side) {
    const std::vector<RunSample>& runs = (side == 0 ? a : b).runs;
    for (size_t run = 0; run < runs.size(); ++run) {
      for (const auto& [label, measure] : runs[run].rows) {
        Side& row = rows[names.at(label)][side];
        row.of_runs[run].ns_per_token += measure.ns_per_token;
        row.of_runs[run].undisturbed_ns_per_token += measure.undisturbed_ns_per_token;
        row.of_runs[run].fastest_ns_per_token += measure.fastest_ns_per_token;
        row.of_runs[run].is_op = measure.is_op;
        row.details.insert(measure.details.begin(), measure.details.end());
      }
    }
  }
  std::vector<Difference> changes;
  std::vector<RowValues> undisturbed;
  std::map<std::string, size_t> place_of;
  for (const auto& [name, sides] : rows) {
    const auto show = [](const Side& side) {
      return side.details.empty() ? "none" : fmt::format("{}", fmt::join(side.details, ", "));
    };
    const std::string detail = sides[0].details == sides[1].details ? "" : show(sides[0]) + " → " + show(sides[1]);
    place_of[name] = changes.size();
    changes.push_back({name, a.estimate_row(sides[0].of_runs), b.estimate_row(sides[1].of_runs), detail,
                       sides[0].details.empty() != sides[1].details.empty()});
    RowValues& values = undisturbed.emplace_back();
    for (size_t side = 0; side < 2; ++side) {
      for (const Measure& run : sides[side].of_runs) values[side].push_back(run.undisturbed_ns_per_token);
    }
  }
  share_error_rate(changes);
  const RowValues speeds = speeds_of_runs(undisturbed, a.estimate_total(b).value);
  for (Difference& change : changes)
    change.against_rest = change_against_rest(undisturbed[place_of[change.name]], speeds, change.error_rate);
  return changes;
}

}  // namespace opscope::analyze
