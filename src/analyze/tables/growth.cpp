// Time per token against the depth of the context.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analyze/naming/names.h"
#include "analyze/profile/context_facts.h"
#include "analyze/tables/tables.h"
#include "base/statistics.h"

namespace opscope::analyze {
namespace {

constexpr int64_t kBands = 8;
// Over fewer tokens than this, a slope is only noise.
constexpr double kLeastSpan = 30;
constexpr std::string_view kWholeToken = "(whole token)";

// Medians, over the steps in one band of depths.
struct Point {
  double depth = 0;
  double ns = 0;
};

struct Curve {
  Phase phase = Phase::kDecode;
  std::string contexts;
  std::string name;
  std::vector<Point> points;

  double ns_per_1000_tokens() const {
    return 1000 * (points.back().ns - points.front().ns) / (points.back().depth - points.front().depth);
  }
};

std::vector<Point> in_bands(const std::vector<Point>& samples) {
  if (samples.empty()) return {};
  const auto [shallowest, deepest] = std::ranges::minmax(samples, {}, &Point::depth);
  if (deepest.depth - shallowest.depth < kLeastSpan) return {};
  std::map<int64_t, std::array<std::vector<double>, 2>> bands;
  for (const Point& sample : samples) {
    auto& band = bands[static_cast<int64_t>(kBands * (sample.depth - shallowest.depth) /
                                            (deepest.depth - shallowest.depth + 1))];
    band[0].push_back(sample.depth);
    band[1].push_back(sample.ns);
  }
  std::vector<Point> points;
  points.reserve(bands.size());
  for (const auto& [index, band] : bands) points.push_back({base::median(band[0]), base::median(band[1])});
  return points;
}

// llama-bench gives each depth a context of its own, so contexts that are set up alike share a curve.
std::map<std::pair<Phase, std::string>, std::vector<const Stage*>> group_alike(const Profile& profile) {
  std::map<uint32_t, std::string> setups;
  for (const ContextFacts& facts : describe_contexts(profile)) {
    const model::Context& context = profile.catalog.contexts[facts.context];
    const std::string test =
        facts.test.empty() ? std::to_string(uint32_t{facts.context}) : facts.test.substr(0, facts.test.find(' '));
    setups[facts.context] = fmt::format("{} {} {} {} {} {} {}", test, context.model, context.model_bytes, facts.threads,
                                        facts.flash_attention, facts.kv_type, facts.backends);
  }
  std::map<std::pair<Phase, std::string>, std::vector<const Stage*>> groups;
  for (const Stage& stage : profile.stages) {
    if (stage.phase == Phase::kDecode || stage.phase == Phase::kPrefill)
      groups[{stage.phase, setups[stage.context]}].push_back(&stage);
  }
  return groups;
}

// Each step's time per token, in all and under each op's name.
void add_samples(const Profile& profile, const Stage& stage, std::map<std::string, std::vector<Point>>& samples) {
  const size_t cold_steps = cold_steps_of(stage);
  const auto add = [&](const StepSample& step, const std::string& name, double ns) {
    if (step.number >= cold_steps && step.depth && step.tokens.value_or(0) > 0)
      samples[name].push_back({static_cast<double>(*step.depth), ns / step.units()});
  };
  for (const StepSample& step : stage.steps.spread.items())
    add(step, std::string(kWholeToken), static_cast<double>(step.duration_ns));
  for (const StepSample& step : stage.steps.with_ops.items()) {
    const std::vector<double>& ns_by_name = step.ops.value().ns_by_name;
    for (size_t name = 0; name < ns_by_name.size(); ++name) {
      if (ns_by_name[name] > 0) add(step, profile.op_names[name], ns_by_name[name]);
    }
  }
}

std::vector<Curve> curves_of(const Profile& profile) {
  std::vector<Curve> curves;
  for (const auto& [key, stages] : group_alike(profile)) {
    std::vector<uint32_t> numbers;
    std::map<std::string, std::vector<Point>> samples;
    for (const Stage* stage : stages) {
      numbers.push_back(profile.number_of(stage->context));
      add_samples(profile, *stage, samples);
    }
    const size_t first = curves.size();
    for (const auto& [name, points] : samples) {
      Curve curve{key.first, fmt::format("{}", fmt::join(numbers, ",")), name, in_bands(points)};
      if (curve.points.size() > 1) curves.push_back(std::move(curve));
    }
    std::stable_sort(curves.begin() + static_cast<ptrdiff_t>(first), curves.end(), [](const Curve& a, const Curve& b) {
      return std::pair(a.name == kWholeToken, a.ns_per_1000_tokens()) >
             std::pair(b.name == kWholeToken, b.ns_per_1000_tokens());
    });
  }
  return curves;
}

Columns curve_columns(const Profile& profile) {
  return {{"phase", "phase"},
          {"contexts", "contexts", Unit::kText, profile.has_several_contexts() ? 1 : Column::kDataOnly},
          {"name", "op"}};
}

}  // namespace

Table growth_table(const Profile& profile) {
  Table table{"growth", "Time per token against context depth", {}, {}, {}, 20};
  table.columns = curve_columns(profile) + Columns{{"shallow_depth", "depth", Unit::kCount, 2},
                                                   {"shallow_ns", "time", Unit::kTime},
                                                   {"deep_depth", "depth", Unit::kCount, 2},
                                                   {"deep_ns", "time", Unit::kTime},
                                                   {"ns_per_1000_tokens", "per 1000 deeper", Unit::kTimeChange}};
  for (const Curve& curve : curves_of(profile)) {
    table.rows.push_back({curve.phase.name(), curve.contexts, curve.name, whole(curve.points.front().depth),
                          whole(curve.points.front().ns), whole(curve.points.back().depth),
                          whole(curve.points.back().ns), whole(curve.ns_per_1000_tokens())});
  }
  table.explains_absence = true;
  if (table.rows.empty()) {
    table.notes.emplace_back(
        profile.survey.has_depths
            ? "This run's batches all began at about one depth. Generate more, or use llama-bench -d 0,4096."
            : "This program has no context that grows.");
  }
  return table;
}

Table growth_points_table(const Profile& profile) {
  Table table{"growth_points",
              "",
              curve_columns(profile) + Columns{{"depth", "", Unit::kCount}, {"ns_per_token", "", Unit::kTime}},
              {},
              {}};
  table.data_only = true;
  for (const Curve& curve : curves_of(profile)) {
    for (const Point& point : curve.points)
      table.rows.push_back({curve.phase.name(), curve.contexts, curve.name, whole(point.depth), whole(point.ns)});
  }
  return table;
}

}  // namespace opscope::analyze
