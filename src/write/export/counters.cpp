#include "write/export/counters.h"

#include <algorithm>

#include "analyze/naming/command_line.h"

namespace opscope::write {

std::vector<Series> counters_of(const analyze::Profile& profile) {
  const model::Catalog& catalog = profile.catalog;
  std::map<std::pair<uint32_t, std::string>, std::map<int64_t, int64_t>> changes;
  for (const model::Buffer& buffer : catalog.buffers) {
    std::map<int64_t, int64_t>& of_kind = changes[{buffer.process, catalog.strings[buffer.name]}];
    of_kind[buffer.allocated_ns] += buffer.bytes;
    if (buffer.freed_ns) of_kind[*buffer.freed_ns] -= buffer.bytes;
  }
  std::vector<Series> all;
  for (const auto& [key, by_time] : changes) {
    Series& series = all.emplace_back(Series{"memory " + key.second, key.first, true, {}});
    double bytes = 0;
    for (const auto& [time_ns, change] : by_time)
      series.samples.push_back({time_ns, bytes += static_cast<double>(change)});
  }
  for (uint32_t process = 0; process < catalog.run.processes.size(); ++process) {
    Series resident{"peak resident memory", process, true, {}};
    Series faults{"major page faults", process, false, {}};
    for (const auto& [usage, wanted_cpu_ns] : profile.survey.readings_of(process)) {
      resident.samples.push_back({usage.time_ns, static_cast<double>(usage.peak_resident_bytes)});
      faults.samples.push_back({usage.time_ns, static_cast<double>(usage.major_faults)});
    }
    if (!resident.samples.empty()) all.insert(all.end(), {resident, faults});
  }
  std::ranges::move(analyze::series_of(profile.sensors), std::back_inserter(all));
  for (const model::Counter& counter : catalog.counters)
    all.push_back({catalog.strings[counter.name], counter.process, false, counter.samples});
  for (Series& series : all) {
    std::erase_if(series.samples, [](auto& sample) { return !std::isfinite(sample.value); });
    profile.filter.clip_changes(series.samples, &model::CounterSample::time_ns);
  }
  return all;
}

int32_t pid_of(const model::Catalog& catalog, uint32_t process) {
  // Above any that Linux gives out.
  constexpr uint32_t kFirstSpare = 1 << 23;
  const std::vector<model::Process>& processes = catalog.run.processes;
  const uint32_t pid = process < processes.size() ? processes[process].pid : 0;
  const bool is_own = pid > 0 && pid < kFirstSpare &&
                      std::ranges::find(processes, pid, &model::Process::pid) - processes.begin() == process;
  return static_cast<int32_t>(is_own ? pid : kFirstSpare + process);
}

std::string process_name(const model::Catalog& catalog, uint32_t process) {
  const bool is_named = process < catalog.run.processes.size() && !catalog.run.processes[process].command.empty();
  return is_named ? analyze::CommandLine(catalog.run.processes[process].command).program() : catalog.run.source;
}

}  // namespace opscope::write
