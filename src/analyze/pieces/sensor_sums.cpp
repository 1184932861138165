#include "analyze/pieces/sensor_sums.h"

namespace opscope::analyze {

void SensorSum::add(const model::SensorReading& before, const model::SensorReading& after, int64_t ns) {
  const std::optional<double> all_joules = model::joules_between(before, after);
  if (!all_joules || ns <= 0) return;
  const auto part_ns = static_cast<double>(ns);
  measured_ns += part_ns;
  joules += *all_joules * part_ns / static_cast<double>(after.time_ns - before.time_ns);
  if (!after.clock_mhz) return;
  clocked_ns += part_ns;
  mhz_times_ns += *after.clock_mhz * part_ns;
  if (after.throttling.value_or(0) == 0) return;
  throttled_ns += part_ns;
  throttled_mhz_times_ns += *after.clock_mhz * part_ns;
  throttling |= after.throttling.value_or(0);
}

void SensorSum::add(const SensorSum& other) {
  for (const auto sum : {&SensorSum::measured_ns, &SensorSum::joules, &SensorSum::clocked_ns, &SensorSum::mhz_times_ns,
                         &SensorSum::throttled_ns, &SensorSum::throttled_mhz_times_ns})
    this->*sum += other.*sum;
  throttling |= other.throttling;
}

SensorSums sum_sensors(const Selection& selection) {
  const model::Trace& trace = selection.trace;
  std::map<std::pair<uint32_t, model::StringId>, std::vector<const model::SensorReading*>> series;  // by process
  for (const model::SensorReading& reading : trace.readings)
    series[{reading.process, reading.sensor}].push_back(&reading);
  SensorSums sums;
  for (const auto& [key, readings] : series) {
    for (size_t index = 0; index < selection.timeline.steps.size(); ++index) {
      const Step& step = selection.timeline.steps[index];
      const uint32_t stage = selection.stage_of_step[index];
      if (stage == model::kNone || trace.tracks[trace.spans[step.span].track].process != key.first) continue;
      auto after = std::ranges::upper_bound(readings, step.start_ns, {}, &model::SensorReading::time_ns);
      if (after == readings.begin()) ++after;
      for (; after != readings.end() && after[-1]->time_ns < step.end_ns; ++after) {
        const int64_t ns = selection.filter.clipped_ns(std::max(after[-1]->time_ns, step.start_ns),
                                                       std::min((*after)->time_ns, step.end_ns));
        sums[{stage, key.second}].add(*after[-1], **after, ns);
      }
    }
  }
  return sums;
}

}  // namespace opscope::analyze
