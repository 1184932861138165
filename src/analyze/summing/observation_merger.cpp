#include "analyze/summing/observation_merger.h"

namespace opscope::analyze {
namespace {

constexpr size_t kMostKeptReadings = 8192;

void add_reading(model::SensorReading reading, const Filter& filter, Sensor& sensor) {
  if (sensor.readings.count() > 0) {
    const int64_t ns = reading.time_ns - sensor.last.time_ns;
    // Two processes have each had the sensor read, one just after the other.
    if (reading.process != sensor.last.process && ns < 100'000'000) return;
    sensor.whole_run.add(sensor.last, reading, filter.clipped_ns(sensor.last.time_ns, reading.time_ns));
    if (const auto joules = model::joules_between(sensor.last, reading); joules && !reading.watts)
      reading.watts = 1e9 * *joules / static_cast<double>(ns);
  }
  sensor.last = reading;
  sensor.is_surely_used = sensor.is_surely_used || reading.is_surely_used;
  sensor.most_watts = std::max(sensor.most_watts, reading.watts);
  sensor.most_celsius = std::max(sensor.most_celsius, reading.celsius);
  sensor.most_used_bytes = std::max(sensor.most_used_bytes, reading.used_bytes);
  if (reading.throttling == 0U) sensor.best_clock_mhz = std::max(sensor.best_clock_mhz, reading.clock_mhz);
  sensor.readings.add(reading);
  sensor.readings.limit_to(kMostKeptReadings);
}

}  // namespace

ObservationSums::ObservationSums(const Selection& selection) : sensors(sum_sensors(selection)) {
  const model::Trace& trace = selection.trace;
  std::map<std::tuple<uint32_t, std::optional<Activity>, uint32_t, uint32_t>, size_t> known;
  for_each_sample(selection, [&](const model::StackSample& sample, const SamplePlace& place) {
    const uint32_t stage = selection.stage_of_step[place.step];
    const model::GroupId group = place.op ? place.op->group() : model::GroupId();
    const auto [entry, is_new] = known.try_emplace({stage, place.activity, group, sample.frame}, samples.size());
    if (is_new) {
      samples.push_back({stage, place.activity, place.op ? op_name(trace, trace.groups[group]) : "",
                         place.op ? weight_name(trace, trace.groups[group]) : "", sample.frame});
    }
    ++samples[entry->second].samples;
    samples[entry->second].counts[static_cast<size_t>(sample.counted)] += static_cast<double>(sample.weight);
  });
}

void ObservationMerger::add(const Selection& selection, const std::vector<uint32_t>& stages,
                            const ObservationSums& sums, Profile& profile) {
  for (const SampleTotal& added : sums.samples) {
    const model::FrameId frame = merger_.merged(added.frame);
    const auto [entry, is_new] = known_totals_.try_emplace(
        {stages[added.stage], added.activity, added.op, added.weight, frame}, profile.samples.size());
    if (is_new) profile.samples.push_back({stages[added.stage], added.activity, added.op, added.weight, frame});
    SampleTotal& total = profile.samples[entry->second];
    total.samples += added.samples;
    std::ranges::transform(total.counts, added.counts, total.counts.begin(), std::plus());
  }
  const model::Trace& trace = selection.trace;
  for (const model::SensorReading& reading : trace.readings) {
    if (trace.own_time_of(reading.process).holds(reading.time_ns) && selection.filter.admits_time(reading.time_ns))
      add_reading(reading, selection.filter, profile.sensors[trace.strings[reading.sensor]]);
  }
  for (const auto& [key, sum] : sums.sensors)
    profile.sensors[trace.strings[key.second]].of_stage[stages[key.first]].add(sum);
}

void share_out_wall_time(Profile& profile) {
  struct Sampled {
    double in_graphs_ns = 0;
    double elsewhere_ns = 0;
  };
  std::vector<Sampled> sampled(profile.stages.size());
  for (const SampleTotal& total : profile.samples) {
    if (!total.activity) continue;
    Sampled& sum = sampled[total.stage];
    (total.activity == Activity::kHostSplit ? sum.in_graphs_ns : sum.elsewhere_ns) += total.cpu_ns();
  }
  std::vector<double> picked_ops_ns(profile.stages.size());
  for (const OpTotal& total : profile.totals) picked_ops_ns[total.stage] += total.on_device ? 0 : total.total_ns;
  for (SampleTotal& total : profile.samples) {
    if (!total.activity || total.cpu_ns() == 0) continue;
    const Stage& stage = profile.stages[total.stage];
    const auto graphs_ns = static_cast<double>(stage.budget[Activity::kHostSplit]);
    const auto [in_graphs_ns, elsewhere_ns] = sampled[total.stage];
    const double scale = total.activity != Activity::kHostSplit
                             ? std::min((static_cast<double>(stage.total_ns) - graphs_ns) / elsewhere_ns, 1.0)
                             : (profile.filter.picks_rows() ? picked_ops_ns[total.stage] : graphs_ns) / in_graphs_ns;
    total.wall_ns = scale * total.cpu_ns();
  }
}

}  // namespace opscope::analyze
