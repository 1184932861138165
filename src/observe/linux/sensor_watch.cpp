#include "observe/linux/sensor_watch.h"

#include <thread>
#include <utility>

#include "launch/process_map.h"
#include "observe/linux/sensors.h"

namespace opscope::observe {
namespace {

constexpr auto kReadingPeriod = std::chrono::milliseconds(250);
constexpr auto kSearchingPeriod = std::chrono::milliseconds(2000);
constexpr int64_t kIdleAfterNs = 10'000'000'000;

bool has_loaded_nvidias_driver(pid_t pid) {
  return std::ranges::any_of(launch::mappings_of(pid), [](const launch::Mapping& mapping) {
    return mapping.file_name().starts_with("libcuda.so") || mapping.file_name().starts_with("libnvidia-");
  });
}

class SensorWatcher {
 public:
  SensorWatcher(const drain::ProcessSlot& slot, const launch::SendObserved& send) : target_(slot, send) {}

  // NVML is loaded only for a process that has loaded the driver itself.
  void read(std::optional<GpuSensors>& gpus, CpuSensors& cpus) {
    const int64_t now_ns = drain::monotonic_ns();
    const uint64_t graph = target_.latest_graph();
    if (latest_graph_ == 0 && graph != 0) began_ns_ = next_search_ns_ = now_ns;
    if (std::exchange(latest_graph_, graph) != graph || target_.is_computing()) worked_at_ns_ = now_ns;
    if (now_ns - worked_at_ns_ > kIdleAfterNs) return;
    if (now_ns >= next_search_ns_) {
      if (has_loaded_nvidias_driver(target_.pid())) find_gpus(gpus ? *gpus : gpus.emplace());
      // A program settles on its GPUs as it starts, so searches thin out.
      next_search_ns_ = now_ns + (now_ns - began_ns_) / 2;
    }
    target_.begin_batch();
    for (const size_t gpu : gpus_) {
      const int64_t asked_ns = drain::monotonic_ns();
      if (gpus) add(gpus->read(gpu, asked_ns), asked_ns);
    }
    const int64_t asked_ns = drain::monotonic_ns();
    for (const capture::SensorReading& reading : cpus.read()) add(reading, asked_ns);
    target_.send();
  }

 private:
  // Before its first graph, a process that is listed nowhere may just not have chosen yet.
  void find_gpus(const GpuSensors& gpus) {
    gpus_ = gpus.used_by(target_.pid());
    are_surely_used_ = !gpus_.empty();
    for (size_t gpu = 0; gpu < gpus.count() && !are_surely_used_ && latest_graph_ != 0; ++gpu) gpus_.push_back(gpu);
  }

  void add(capture::SensorReading reading, int64_t ns) {
    reading.time = target_.ticks_at(ns);
    reading.is_surely_used = reading.is_gpu && are_surely_used_;
    target_.add(reading);
  }

  Target target_;
  uint64_t latest_graph_ = 0;
  int64_t began_ns_ = drain::monotonic_ns();
  int64_t worked_at_ns_ = began_ns_;
  int64_t next_search_ns_ = 0;
  std::vector<size_t> gpus_;
  bool are_surely_used_ = false;
};

}  // namespace

void watch_sensors(const drain::Region& region, const launch::SendObserved& send) {
  std::optional<GpuSensors> gpus;
  CpuSensors cpus;
  const int64_t settled_ns = drain::monotonic_ns() + kSearchingPeriod / std::chrono::nanoseconds(1);
  for (std::map<uint64_t, std::unique_ptr<SensorWatcher>> watchers;;) {
    follow_processes(region, watchers,
                     [&](const drain::ProcessSlot& slot) { return std::make_unique<SensorWatcher>(slot, send); });
    for (auto& [key, watcher] : watchers) watcher->read(gpus, cpus);
    // A program that uses every core waits for as long as this thread runs. A GPU's driver is loaded at the start.
    const bool has_nothing_to_read = !gpus && cpus.empty() && drain::monotonic_ns() > settled_ns;
    std::this_thread::sleep_for(has_nothing_to_read ? kSearchingPeriod : kReadingPeriod);
  }
}

}  // namespace opscope::observe
