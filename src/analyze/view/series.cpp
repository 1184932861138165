#include "analyze/view/series.h"

#include <fmt/format.h>

#include "analyze/names.h"
#include "analyze/step_times.h"
#include "analyze/tables/tables.h"
#include "analyze/units.h"

namespace opscope::analyze {
namespace {

constexpr size_t kMaxSteps = 100'000;
constexpr size_t kMaxPointsOfCounter = 20'000;
constexpr size_t kOpsInSteps = 7;

StepTimes times_of_largest_ops(const Profile& profile) {
  std::map<std::string, double> total_ns;
  for (const OpTotal& total : profile.totals)
    total_ns[op_name(profile.trace, profile.group_of(total))] += total.total_ns;
  std::set<std::string> largest;
  for (const auto* entry : largest_first(total_ns, std::identity())) {
    if (largest.size() < kOpsInSteps) largest.insert(entry->first);
  }
  return step_times_of(profile, [&](const OpTotal& total) {
    const std::string name = op_name(profile.trace, profile.group_of(total));
    return largest.contains(name) ? name : "";
  });
}

using Points = std::vector<std::pair<int64_t, double>>;

void add_counter(Table& table, const std::string& name, const char* unit, const Points& points) {
  if (std::ranges::all_of(points, [](const auto& point) { return point.second == 0; })) return;
  for (const size_t i : peaks_among(points.size(), kMaxPointsOfCounter, [&](size_t at) { return points[at].second; }))
    table.rows.push_back({name, unit, points[i].first, points[i].second});
}

void add_usage(Table& table, const model::Process& process, const std::string& suffix) {
  Points cores;
  Points faults;
  for (size_t i = 1; i < process.usage.size(); ++i) {
    const model::Usage& before = process.usage[i - 1];
    const model::Usage& after = process.usage[i];
    const auto elapsed_ns = static_cast<double>(after.time_ns - before.time_ns);
    // The kernel counts CPU time in ticks, too coarse for a short stretch.
    if (elapsed_ns < 1e7) continue;
    cores.emplace_back(before.time_ns, static_cast<double>(after.cpu_ns - before.cpu_ns) / elapsed_ns);
    faults.emplace_back(before.time_ns,
                        1e9 * static_cast<double>(after.major_faults - before.major_faults) / elapsed_ns);
  }
  for (Points* points : {&cores, &faults}) {
    if (!points->empty()) points->emplace_back(process.usage.back().time_ns, 0);
  }
  add_counter(table, "cores in use" + suffix, "number", cores);
  add_counter(table, "disk faults/s" + suffix, "number", faults);
}

}  // namespace

std::vector<size_t> peaks_among(size_t count, size_t most, const std::function<double(size_t)>& value_of) {
  const size_t group = (count + most - 1) / most;
  std::vector<size_t> peaks;
  for (size_t i = 0; i < count; ++i) {
    if (i % group == 0) peaks.push_back(i);
    if (value_of(i) > value_of(peaks.back())) peaks.back() = i;
  }
  return peaks;
}

Table steps_table(const Profile& profile) {
  const StepTimes times = times_of_largest_ops(profile);
  Table table{"steps", "", {}, {}, {}};
  for (const char* key : {"stage", "number", "start_ns", "duration_ns", "tokens", "depth", "unit_ns"})
    table.columns.push_back({key, ""});
  for (const std::string& name : times.names) table.columns.push_back({"op:" + name, ""});

  const std::vector<Step>& steps = profile.timeline.steps;
  std::vector<std::pair<uint32_t, size_t>> shown;  // with its number in its stage
  for (const Stage& stage : profile.stages) {
    if (stage.phase == Phase::kLoad || stage.steps.empty()) continue;
    const size_t most = std::max<size_t>(kMaxSteps * stage.steps.size() / steps.size(), 16);
    const auto duration_ns = [&](size_t i) { return static_cast<double>(steps[stage.steps[i]].duration_ns()); };
    const std::vector<size_t> peaks = peaks_among(stage.steps.size(), most, duration_ns);
    for (const size_t i : peaks) shown.emplace_back(stage.steps[i], i + 1);
    if (peaks.size() < stage.steps.size()) {
      table.notes.push_back(fmt::format("Of the {} steps of {}, the slowest among each few neighbours is shown.",
                                        format_count(static_cast<double>(stage.steps.size())),
                                        profile.stage_name(stage)));
    }
  }
  std::ranges::sort(shown);
  for (const auto& [index, number] : shown) {
    const Step& step = steps[index];
    const auto units = static_cast<double>(std::max<int64_t>(step.tokens.value_or(1), 1));
    Cells& row = table.rows.emplace_back(Cells{whole(profile.stage_of_step[index]), whole(number), step.start_ns,
                                               step.duration_ns(), step.tokens ? Cell(*step.tokens) : Cell(),
                                               step.depth ? Cell(*step.depth) : Cell(),
                                               whole(static_cast<double>(step.duration_ns()) / units)});
    if (const auto timed = times.of_step.find(index); timed != times.of_step.end()) {
      for (const double ns : timed->second) row.push_back(whole(ns));
    }
    row.resize(table.columns.size());
  }
  return table;
}

Table counters_table(const Profile& profile, const Report& report) {
  Table table{"counters", "", {{"name", ""}, {"unit", ""}, {"time_ns", ""}, {"value", ""}}, {}, {}};
  std::map<std::string, Points> held;
  if (const Table* memory = report.find_table("memory_over_time")) {
    for (const Cells& row : memory->rows) {
      held[memory->get<std::string>(row, "backend").value_or("")].emplace_back(
          memory->get<int64_t>(row, "time_ns").value_or(0), memory->get<int64_t>(row, "total_bytes").value_or(0));
    }
  }
  for (const auto& [backend, points] : held) add_counter(table, backend + " memory", "bytes", points);
  const std::vector<model::Process>& processes = profile.trace.run.processes;
  const auto suffix_of = [&](const model::Process& process) {
    return processes.size() > 1 ? fmt::format(" · pid {}", process.pid) : "";
  };
  for (const model::Process& process : processes) add_usage(table, process, suffix_of(process));
  for (const model::Counter& counter : profile.trace.declared.counters) {
    Points points;
    for (const model::CounterSample& sample : counter.samples) {
      if (std::isfinite(sample.value)) points.emplace_back(sample.time_ns, sample.value);
    }
    add_counter(table, profile.trace.strings[counter.name] + suffix_of(processes[counter.process]), "number", points);
  }
  return table;
}

}  // namespace opscope::analyze
