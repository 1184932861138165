// The tables of `--power`: the energy of each phase, and what each sensor read over the run.
#include "analyze/tables/tables.h"

namespace opscope::analyze {

Table energy_table(const Profile& profile) {
  // A phase's power is a mean over readings a quarter of a second apart.
  constexpr double kLeastMeasuredNs = 500e6;
  Table table{"power", "Energy", {}, {}, {}};
  table.columns = stage_columns(profile) + Columns{{"sensor", "sensor"},
                                                   {"watts", "watts", Unit::kNumber, 1},
                                                   {"joules", "joules", Unit::kNumber, 2},
                                                   {"joules_per_token", "joules a token", Unit::kValue},
                                                   {"clock_mhz", "clock MHz", Unit::kCount, 3}};
  for (uint32_t index = 0; index < profile.stages.size(); ++index) {
    const Stage& stage = profile.stages[index];
    for (const auto& [name, sensor] : profile.sensors) {
      const auto sum = sensor.of_stage.find(index);
      if (sum == sensor.of_stage.end() || !profile.has_rates(stage) || sum->second.measured_ns < kLeastMeasuredNs)
        continue;
      const double watts = sum->second.watts().value_or(0);
      table.rows.push_back(stage_cells(profile, stage) +
                           Cells{name, watts, watts * static_cast<double>(stage.total_ns) / 1e9,
                                 ratio(watts * static_cast<double>(stage.waited_ns()) / 1e9,
                                       static_cast<double>(stage.tokens.value_or(0))),
                                 ratio(sum->second.mhz_times_ns, sum->second.clocked_ns)});
    }
  }
  if (table.rows.empty()) return table;
  const bool are_known = std::ranges::all_of(
      profile.sensors, [](const auto& entry) { return entry.second.is_surely_used || !entry.second.last.is_gpu; });
  table.notes = {std::string("A sensor measures its whole device, other programs included.") +
                 (are_known ? "" : " The driver did not say which GPUs this program used, so all are shown.")};
  return table;
}

Table sensors_table(const Profile& profile) {
  Table table{"sensors", "Sensors", {}, {}, {}};
  table.columns = {{"sensor", "sensor"},
                   {"measured_ns", "read for", Unit::kTime, 4},
                   {"joules", "joules", Unit::kNumber},
                   {"watts", "mean W", Unit::kNumber},
                   {"max_watts", "most W", Unit::kNumber, 3},
                   {"clock_mhz", "mean MHz", Unit::kCount, 1},
                   {"top_clock_mhz", "top MHz", Unit::kCount, 6},
                   {"max_celsius", "most °C", Unit::kCount, 2},
                   {"max_used_bytes", "most memory", Unit::kBytes, 5},
                   {"throttled_share", "throttled", Unit::kShare},
                   {"throttled_by", "by", Unit::kText, 1}};
  for (const auto& [name, sensor] : profile.sensors) {
    const SensorSum& sum = sensor.whole_run;
    if (sum.measured_ns == 0) continue;
    table.rows.push_back({name, whole(sum.measured_ns), sum.joules, cell_of(sum.watts()), cell_of(sensor.most_watts),
                          ratio(sum.mhz_times_ns, sum.clocked_ns), whole(sensor.last.top_clock_mhz),
                          whole(sensor.most_celsius), whole(sensor.most_used_bytes),
                          sensor.last.throttling ? ratio(sum.throttled_ns, sum.clocked_ns) : Cell(),
                          text_or_unknown(name_of_throttling(sum.throttling))});
  }
  return table;
}

}  // namespace opscope::analyze
