// The sums over a run's samples of call stacks, and over the readings of its sensors.
#pragma once

#include "analyze/pieces/sample_places.h"
#include "analyze/pieces/sensor_sums.h"
#include "base/thinned.h"

namespace opscope::analyze {

// The samples of one call stack, in one op or other place of one stage. Those of counters have no stack.
struct SampleTotal {
  uint32_t stage = 0;
  std::optional<Activity> activity;  // as in a SamplePlace
  std::string op;                    // empty outside ops, and where they were not timed
  std::string weight;
  model::FrameId frame;

  int64_t samples = 0;
  std::array<double, model::kCountedKinds> counts{};
  // Its part of the stage's time. In a graph on the CPU, that is the graph's time by its share of the samples there.
  // Elsewhere it is its CPU time, and for other threads than the step's it is 0.
  double wall_ns = 0;

  double cpu_ns() const { return counts[static_cast<size_t>(model::Counted::kCpuNs)]; }
};

struct Sensor {
  // With the mean power since the reading before, where the sensor counts energy.
  base::Thinned<model::SensorReading> readings;
  model::SensorReading last;
  bool is_surely_used = false;
  SensorSum whole_run;
  std::map<uint32_t, SensorSum> of_stage;
  std::optional<double> most_watts;
  std::optional<double> most_celsius;
  std::optional<double> most_used_bytes;
  std::optional<double> best_clock_mhz;  // among the readings in which nothing held it down
};

// Something that can be plotted over time.
struct Series {
  std::string name;
  model::ProcessId process = 0;
  bool in_bytes = false;
  std::vector<model::CounterSample> samples = {};
};
std::vector<Series> series_of(const std::map<std::string, Sensor>& sensors);

// `the power limit and heat`.
std::string name_of_throttling(uint64_t reasons);

}  // namespace opscope::analyze
