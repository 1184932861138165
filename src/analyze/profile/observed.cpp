#include "analyze/profile/observed.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace opscope::analyze {

std::vector<Series> series_of(const std::map<std::string, Sensor>& sensors) {
  using Reading = model::SensorReading;
  constexpr std::array<std::pair<const char*, std::optional<double> Reading::*>, 5> kFigures = {
      {{"watts", &Reading::watts},
       {"clock MHz", &Reading::clock_mhz},
       {"memory clock MHz", &Reading::memory_clock_mhz},
       {"°C", &Reading::celsius},
       {"memory in use", &Reading::used_bytes}}};
  std::vector<Series> all;
  for (const auto& [name, sensor] : sensors) {
    // Without the GPU's model, which would push the figure's name out of a lane's label.
    const std::string prefix = name.substr(0, name.find(" (")) + " ";
    for (const auto& [label, figure] : kFigures) {
      all.push_back({prefix + label, sensor.last.process, figure == &Reading::used_bytes});
      for (const Reading& reading : sensor.readings.items()) {
        if (const std::optional<double>& value = reading.*figure)
          all.back().samples.push_back({reading.time_ns, *value});
      }
    }
    all.push_back({prefix + "throttled", sensor.last.process});
    for (const Reading& reading : sensor.readings.items()) {
      if (reading.throttling) all.back().samples.push_back({reading.time_ns, *reading.throttling != 0 ? 1.0 : 0.0});
    }
  }
  std::erase_if(all, [](const Series& series) { return series.samples.empty(); });
  return all;
}

std::string name_of_throttling(uint64_t reasons) {
  namespace reason = model::clock_reason;
  std::vector<std::string_view> names;
  if (reasons & reason::kPowerLimit) names.emplace_back("its power limit");
  if (reasons & reason::kHeat) names.emplace_back("heat");
  if (reasons & reason::kPowerSupply) names.emplace_back("the power supply");
  // The bit for a slowdown by the hardware comes with either of those two, on a GPU that can tell them apart.
  if (names.empty() && reasons != 0) names.emplace_back("heat or the power supply");
  return fmt::format("{}", fmt::join(names, " and "));
}

}  // namespace opscope::analyze
