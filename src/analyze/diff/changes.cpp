#include "analyze/diff/changes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analyze/notes.h"
#include "analyze/tables/tables.h"
#include "base/statistics.h"

namespace opscope::analyze {
namespace {

constexpr double kAssumedLoneStepNoise = 0.1;
constexpr double kAssumedDegreesOfFreedom = 30;
constexpr double kLeastStandingOut = 0.04;

double noise_of_one_run(const Stage& stage) {
  if (stage.steps.count() < 2) return kAssumedLoneStepNoise;
  const base::Estimate own = stage.steps.ns_per_token.estimate();
  return std::hypot(kAssumedRunNoise, std::sqrt(own.variance) / std::max(own.value, 1.0));
}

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

std::optional<base::Interval> change_against_rest(RowValues row, const RowValues& speeds) {
  if (speeds[0].empty()) return std::nullopt;
  for (size_t side = 0; side < 2; ++side)
    std::ranges::transform(row[side], speeds[side], row[side].begin(), std::divides());
  const base::Estimate a = base::estimate_mean(row[0]);
  const base::Interval change = base::difference(a, base::estimate_mean(row[1]));
  return a.value > 0
             ? std::optional(base::Interval{change.value / a.value, change.low / a.value, change.high / a.value})
             : std::nullopt;
}

void add_run(const Profile& profile, const Stage& stage, Measures measures, Sample& sample) {
  double rows_ns = 0;
  for (const auto& [label, measure] : sample.runs.emplace_back(std::move(measures))) rows_ns += measure.ns_per_token;
  sample.totals_ns.push_back(profile.filter.picks_rows() ? rows_ns
                                                         : (stage.rows_ns + static_cast<double>(stage.drafting_ns)) /
                                                               std::max(stage.units(), 1.0));
  sample.relative_noise = noise_of_one_run(stage);
}

std::set<Label> labels_of(const Sample& sample) {
  std::set<Label> all;
  for (const Measures& run : sample.runs) {
    for (const auto& [label, measure] : run) all.insert(label);
  }
  return all;
}

}  // namespace

base::Estimate Sample::estimate(const std::vector<double>& values) const {
  if (values.size() > 1) return base::estimate_mean(values);
  return {values[0], std::pow(values[0] * relative_noise, 2), kAssumedDegreesOfFreedom};
}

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
        if (found == index_of.end()) {
          add_run(profile, {}, {}, of_key[i]);
        } else {
          add_run(profile, profile.stages[found->second], std::move(measures[found->second]), of_key[i]);
        }
      }
    }
  }
  return samples;
}

bool Change::stands_out() const {
  return against_rest && against_rest->excludes_zero() && std::abs(against_rest->value) >= kLeastStandingOut;
}

std::string Change::verdict() const {
  if (interval().excludes_zero()) return interval().value > 0 ? "slower" : "faster";
  if (stands_out()) return against_rest->value > 0 ? "slower than the rest" : "faster than the rest";
  return "within noise";
}

std::vector<Change> changes_per_request(const DiffSide& a, const DiffSide& b) {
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
  std::vector<Change> changes;
  const Sample noise{{}, {}, kAssumedRunNoise};
  for (const auto& [place, values] : of_model) {
    if (!shares_batches || values[0].size() != a.size() || values[1].size() != b.size()) continue;
    changes.push_back({"decode", noise.estimate(values[0]), noise.estimate(values[1]),
                       of_model.size() > 1 ? fmt::format("per request, model {}", place + 1) : "per request"});
  }
  return changes;
}

std::vector<Change> changes_by_row(const Sample& a, const Sample& b) {
  const std::map<Label, std::string> names = match_labels(labels_of(a), labels_of(b));
  struct Side {
    std::vector<double> values;
    std::vector<double> undisturbed;
    std::set<std::string> details;
  };
  std::map<std::string, std::array<Side, 2>> rows;
  const auto zeros = [](const Sample& sample) { return std::vector<double>(sample.runs.size()); };
  for (const auto& [label, name] : names) rows[name] = {Side{zeros(a), zeros(a), {}}, Side{zeros(b), zeros(b), {}}};
  for (size_t side = 0; side < 2; ++side) {
    const std::vector<Measures>& runs = (side == 0 ? a : b).runs;
    for (size_t run = 0; run < runs.size(); ++run) {
      for (const auto& [label, measure] : runs[run]) {
        Side& row = rows[names.at(label)][side];
        row.values[run] += measure.ns_per_token;
        row.undisturbed[run] += measure.undisturbed_ns_per_token;
        row.details.insert(measure.details.begin(), measure.details.end());
      }
    }
  }
  std::vector<RowValues> values;
  for (const auto& [name, sides] : rows) values.push_back({sides[0].undisturbed, sides[1].undisturbed});
  const RowValues speeds = speeds_of_runs(values, base::mean(a.totals_ns));
  std::vector<Change> changes;
  for (const auto& [name, sides] : rows) {
    const auto show = [](const Side& side) {
      return side.details.empty() ? "none" : fmt::format("{}", fmt::join(side.details, ", "));
    };
    const std::string detail = sides[0].details == sides[1].details ? "" : show(sides[0]) + " → " + show(sides[1]);
    changes.push_back({name, a.estimate(sides[0].values), b.estimate(sides[1].values), detail,
                       change_against_rest(values[changes.size()], speeds)});
  }
  std::ranges::stable_sort(changes, std::greater(),
                           [](const Change& change) { return std::abs(change.interval().value); });
  return changes;
}

}  // namespace opscope::analyze
