#include "observe/linux/sensors.h"

#include <fmt/format.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <utility>

namespace opscope::observe {
namespace {

// From nvml.h, which comes only with the CUDA toolkit.
constexpr int kClockOfCores = 1;
constexpr int kClockOfMemory = 2;
constexpr int kTemperatureOfChip = 0;
struct NvmlMemory {
  uint64_t total_bytes, free_bytes, used_bytes;
};
struct NvmlProcess {
  uint32_t pid;
  uint64_t used_bytes;
  uint32_t gpu_instance, compute_instance;
};

constexpr std::pair kLastWithInstantPower(8, 0);  // the A100's compute capability

template <class Value>
std::optional<Value> value_in(const std::filesystem::path& file) {
  Value value{};
  return std::ifstream(file) >> value ? std::optional(value) : std::nullopt;
}

}  // namespace

GpuSensors::GpuSensors() {
  if (!nvml_ || nvml_.attempt("nvmlInit_v2") != 0) return;
  const int64_t count = ask<uint32_t>("nvmlDeviceGetCount_v2");
  for (uint32_t index = 0; index < count; ++index) {
    void* handle = nullptr;
    std::array<char, 96> name{};
    if (nvml_.attempt("nvmlDeviceGetHandleByIndex_v2", index, &handle) != 0) continue;
    nvml_.attempt("nvmlDeviceGetName", handle, name.data(), static_cast<uint32_t>(name.size() - 1));
    std::pair<int, int> capability;
    nvml_.attempt("nvmlDeviceGetCudaComputeCapability", handle, &capability.first, &capability.second);
    gpus_.push_back({handle, fmt::format("GPU {} ({})", index, name.data()),
                     ask<uint32_t>("nvmlDeviceGetMaxClockInfo", handle, kClockOfCores),
                     EnergySum(capability > kLastWithInstantPower)});
  }
}

std::vector<size_t> GpuSensors::used_by(pid_t pid) const {
  constexpr uint32_t kMostProcesses = 512;
  const auto lists = [&](const char* function, const Gpu& gpu) {
    std::vector<NvmlProcess> processes(kMostProcesses);
    uint32_t count = kMostProcesses;
    if (nvml_.attempt(function, gpu.handle, &count, processes.data()) != 0) return false;
    processes.resize(std::min(count, kMostProcesses));
    return std::ranges::count(processes, static_cast<uint32_t>(pid), &NvmlProcess::pid) > 0;
  };
  std::vector<size_t> used;
  for (size_t index = 0; index < gpus_.size(); ++index) {
    if (lists("nvmlDeviceGetComputeRunningProcesses_v3", gpus_[index]) ||
        lists("nvmlDeviceGetGraphicsRunningProcesses_v3", gpus_[index]))
      used.push_back(index);
  }
  return used;
}

capture::SensorReading GpuSensors::read(size_t gpu, int64_t now_ns) {
  void* handle = gpus_[gpu].handle;
  capture::SensorReading reading{.sensor = gpus_[gpu].name, .is_gpu = true, .top_clock_mhz = gpus_[gpu].top_clock_mhz};
  reading.power_mw = ask<uint32_t>("nvmlDeviceGetPowerUsage", handle);
  if (reading.power_mw >= 0)
    reading.energy_mj = std::llround(1e3 * gpus_[gpu].energy.add(now_ns, static_cast<double>(reading.power_mw) / 1e3));
  reading.clock_mhz = ask<uint32_t>("nvmlDeviceGetClockInfo", handle, kClockOfCores);
  reading.memory_clock_mhz = ask<uint32_t>("nvmlDeviceGetClockInfo", handle, kClockOfMemory);
  reading.celsius = ask<uint32_t>("nvmlDeviceGetTemperature", handle, kTemperatureOfChip);
  // Newer drivers have given the function another name.
  reading.clock_reasons = ask<uint64_t>("nvmlDeviceGetCurrentClocksEventReasons", handle);
  if (reading.clock_reasons < 0)
    reading.clock_reasons = ask<uint64_t>("nvmlDeviceGetCurrentClocksThrottleReasons", handle);
  if (NvmlMemory memory{}; nvml_.attempt("nvmlDeviceGetMemoryInfo", handle, &memory) == 0)
    reading.used_bytes = static_cast<int64_t>(memory.used_bytes);
  return reading;
}

// AMD's processors are under Intel's name too. A zone such as `psys`, or one within a package, would count twice.
CpuSensors::CpuSensors() {
  constexpr std::string_view kPrefix = "package-";
  for (int number = 0;; ++number) {
    const std::filesystem::path zone = fmt::format("/sys/class/powercap/intel-rapl:{}", number);
    const std::optional<std::string> name = value_in<std::string>(zone / "name");
    if (!name) break;
    const std::optional<int64_t> energy_uj = value_in<int64_t>(zone / "energy_uj");
    if (!energy_uj || !name->starts_with(kPrefix)) continue;
    packages_.push_back({"CPU package " + name->substr(kPrefix.size()), zone / "energy_uj",
                         value_in<int64_t>(zone / "max_energy_range_uj").value_or(0), *energy_uj});
  }
}

std::vector<capture::SensorReading> CpuSensors::read() {
  std::vector<capture::SensorReading> readings;
  for (Package& package : packages_) {
    const std::optional<int64_t> energy_uj = value_in<int64_t>(package.counter_path);
    if (!energy_uj) continue;
    const int64_t gained_uj = *energy_uj - std::exchange(package.last_uj, *energy_uj);
    package.total_uj += gained_uj < 0 ? gained_uj + package.range_uj : gained_uj;
    readings.push_back({.sensor = package.name, .energy_mj = package.total_uj / 1000});
  }
  return readings;
}

}  // namespace opscope::observe
