#include "analyze/view/series.h"

#include <fmt/format.h>

#include "analyze/naming/names.h"
#include "analyze/tables/tables.h"
#include "table/units.h"

namespace opscope::analyze {
namespace {

constexpr size_t kMaxSteps = 100'000;
constexpr size_t kMaxPointsOfCounter = 20'000;
constexpr size_t kOpsInSteps = 7;

// Their places in the profile's `op_names`, in order.
std::vector<size_t> largest_ops(const Profile& profile) {
  std::map<std::string, double> total_ns;
  for (const OpTotal& total : profile.totals)
    total_ns[op_name(profile.catalog, profile.group_of(total))] += total.total_ns;
  std::vector<size_t> largest;
  for (const auto* entry : largest_first(total_ns, std::identity())) {
    const auto name = std::ranges::find(profile.op_names, entry->first);
    if (largest.size() < kOpsInSteps && name != profile.op_names.end())
      largest.push_back(static_cast<size_t>(name - profile.op_names.begin()));
  }
  std::ranges::sort(largest);
  return largest;
}

using Points = std::vector<std::pair<int64_t, double>>;

void add_counter(Table& table, const std::string& name, const char* unit, Points points, const Filter& filter) {
  filter.clip_changes(points, &Points::value_type::first);
  if (std::ranges::all_of(points, [](const auto& point) { return point.second == 0; })) return;
  for (const size_t i : peaks_among(points.size(), kMaxPointsOfCounter, [&](size_t at) { return points[at].second; }))
    table.rows.push_back({name, unit, points[i].first, points[i].second});
}

void add_usage(Table& table, const std::vector<Reading>& readings, const std::string& suffix, const Filter& filter) {
  Points cores;
  Points faults;
  for (size_t i = 1; i < readings.size(); ++i) {
    const model::Usage& before = readings[i - 1].usage;
    const model::Usage& after = readings[i].usage;
    const auto elapsed_ns = static_cast<double>(after.time_ns - before.time_ns);
    // The kernel counts CPU time in ticks, too coarse for a short stretch.
    if (elapsed_ns < 1e7) continue;
    cores.emplace_back(before.time_ns, static_cast<double>(after.cpu_ns - before.cpu_ns) / elapsed_ns);
    faults.emplace_back(before.time_ns,
                        1e9 * static_cast<double>(after.major_faults - before.major_faults) / elapsed_ns);
  }
  for (Points* points : {&cores, &faults}) {
    if (!points->empty()) points->emplace_back(readings.back().usage.time_ns, 0);
  }
  add_counter(table, "cores in use" + suffix, "number", cores, filter);
  add_counter(table, "disk faults/s" + suffix, "number", faults, filter);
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
  const std::vector<size_t> ops = largest_ops(profile);
  Table table{"steps", "", {}, {}, {}};
  for (const char* key : {"stage", "number", "start_ns", "duration_ns", "tokens", "depth", "unit_ns"})
    table.columns.push_back({key, ""});
  for (const size_t op : ops) table.columns.push_back({"op:" + profile.op_names[op], ""});

  size_t all_steps = 0;
  for (const Stage& stage : profile.stages) all_steps += stage.steps.count();
  std::vector<std::pair<const StepSample*, size_t>> shown;  // with its stage
  for (size_t index = 0; index < profile.stages.size(); ++index) {
    const Stage& stage = profile.stages[index];
    if (stage.phase == Phase::kLoad || stage.steps.count() == 0) continue;
    const std::vector<StepSample>& steps = stage.steps.slowest.items();
    const size_t most = std::max<size_t>(kMaxSteps * stage.steps.count() / all_steps, 16);
    const std::vector<size_t> peaks =
        peaks_among(steps.size(), most, [&](size_t i) { return static_cast<double>(steps[i].duration_ns); });
    for (const size_t i : peaks) shown.emplace_back(&steps[i], index);
    if (peaks.size() < stage.steps.count()) {
      table.notes.push_back(fmt::format("Of the {} steps of {}, the slowest among each few neighbours is shown.",
                                        format_count(static_cast<double>(stage.steps.count())),
                                        profile.stage_name(stage)));
    }
  }
  std::ranges::stable_sort(shown, {}, [](const auto& entry) { return entry.first->start_ns; });
  for (const auto& [step, stage] : shown) {
    Cells& row = table.rows.emplace_back(Cells{whole(stage), whole(step->number + 1), step->start_ns, step->duration_ns,
                                               step->tokens ? Cell(*step->tokens) : Cell(),
                                               step->depth ? Cell(*step->depth) : Cell(),
                                               whole(static_cast<double>(step->duration_ns) / step->units())});
    for (const size_t op : ops) {
      if (!step->ops || step->ops->ns_by_name.empty()) break;
      row.push_back(whole(op < step->ops->ns_by_name.size() ? step->ops->ns_by_name[op] / step->units() : 0));
    }
    row.resize(table.columns.size());
  }
  return table;
}

Table counter_points_table(const Profile& profile, const Report& report) {
  Table table{"counters", "", {{"name", ""}, {"unit", ""}, {"time_ns", ""}, {"value", ""}}, {}, {}};
  std::map<std::string, Points> held;
  if (const Table* memory = report.find_table("memory_over_time")) {
    for (const Cells& row : memory->rows) {
      held[memory->get<std::string>(row, "backend").value_or("")].emplace_back(
          memory->get<int64_t>(row, "time_ns").value_or(0), memory->get<int64_t>(row, "total_bytes").value_or(0));
    }
  }
  for (const auto& [backend, points] : held) add_counter(table, backend + " memory", "bytes", points, profile.filter);
  const model::List<model::Process>& processes = profile.catalog.run.processes;
  const auto suffix_of = [&](const model::Process& process) {
    return processes.size() > 1 ? fmt::format(" · pid {}", process.pid) : "";
  };
  for (const model::Process& process : processes)
    add_usage(table, profile.survey.readings_of(processes.id_of(process)), suffix_of(process), profile.filter);
  for (const Series& series : series_of(profile.sensors)) {
    Points points;
    for (const auto& [time_ns, value] : series.samples) points.emplace_back(time_ns, value);
    add_counter(table, series.name, series.in_bytes ? "bytes" : "number", points, profile.filter);
  }
  for (const model::Counter& counter : profile.catalog.counters) {
    Points points;
    for (const model::CounterSample& sample : counter.samples) {
      if (std::isfinite(sample.value)) points.emplace_back(sample.time_ns, sample.value);
    }
    add_counter(table, profile.catalog.strings[counter.name] + suffix_of(processes[counter.process]), "number", points,
                profile.filter);
  }
  return table;
}

}  // namespace opscope::analyze
