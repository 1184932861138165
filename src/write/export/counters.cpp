// The processes of a run, and what can be plotted for each over time.
#include <algorithm>

#include "analyze/command_line.h"
#include "write/export/slices.h"

namespace opscope::write {

std::vector<Series> counters_of(const model::Trace& trace) {
  std::map<std::pair<uint32_t, std::string>, std::map<int64_t, int64_t>> changes;
  for (const model::Buffer& buffer : trace.buffers) {
    std::map<int64_t, int64_t>& of_kind = changes[{buffer.process, trace.strings[buffer.name]}];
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
  for (uint32_t process = 0; process < trace.run.processes.size(); ++process) {
    Series resident{"peak resident memory", process, true, {}};
    Series faults{"major page faults", process, false, {}};
    for (const model::Usage& usage : trace.run.processes[process].usage) {
      resident.samples.push_back({usage.time_ns, static_cast<double>(usage.peak_resident_bytes)});
      faults.samples.push_back({usage.time_ns, static_cast<double>(usage.major_faults)});
    }
    if (!resident.samples.empty()) all.insert(all.end(), {resident, faults});
  }
  for (const model::Counter& counter : trace.declared.counters)
    all.push_back({trace.strings[counter.name], counter.process, false, counter.samples});
  for (Series& series : all) std::erase_if(series.samples, [](auto& sample) { return !std::isfinite(sample.value); });
  return all;
}

int32_t pid_of(const model::Trace& trace, uint32_t process) {
  // Above any that Linux gives out.
  constexpr uint32_t kFirstSpare = 1 << 23;
  const std::vector<model::Process>& processes = trace.run.processes;
  const uint32_t pid = process < processes.size() ? processes[process].pid : 0;
  const bool is_own = pid > 0 && pid < kFirstSpare &&
                      std::ranges::find(processes, pid, &model::Process::pid) - processes.begin() == process;
  return static_cast<int32_t>(is_own ? pid : kFirstSpare + process);
}

std::string process_name(const model::Trace& trace, uint32_t process) {
  const bool is_named = process < trace.run.processes.size() && !trace.run.processes[process].command.empty();
  return is_named ? analyze::CommandLine(trace.run.processes[process].command).program() : trace.run.source;
}

}  // namespace opscope::write
