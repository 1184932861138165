// The sensors of NVIDIA's GPUs and of the processor. Reading them changes no setting.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "capture/observer_records.h"
#include "device/vendor_library.h"
#include "observe/energy_sum.h"

namespace opscope::observe {

// Through NVML, the library behind nvidia-smi. Readings have no time, and refer to names in this object.
class GpuSensors {
 public:
  // There are none if the driver is missing.
  GpuSensors();

  // The GPUs that the driver lists the process on. In a container it may list none, since it goes by the host's ids.
  std::vector<size_t> used_by(pid_t pid) const;
  size_t count() const { return gpus_.size(); }
  capture::SensorReading read(size_t gpu, int64_t now_ns);

 private:
  struct Gpu {
    void* handle = nullptr;
    std::string name;
    int64_t top_clock_mhz = -1;
    EnergySum energy;
  };

  // -1 if the GPU or the driver does not have it.
  template <class Value>
  int64_t ask(const char* function, auto... arguments) const {
    Value value = 0;
    return nvml_.attempt(function, arguments..., &value) == 0 ? static_cast<int64_t>(value) : -1;
  }

  device::VendorLibrary nvml_{"NVML", {"libnvidia-ml.so.1"}};
  std::vector<Gpu> gpus_;
};

// The energy of each package, by RAPL. Most systems let only root read it.
class CpuSensors {
 public:
  CpuSensors();

  bool empty() const { return packages_.empty(); }
  std::vector<capture::SensorReading> read();

 private:
  struct Package {
    std::string name;
    std::string counter_path;
    int64_t range_uj = 0;  // at which the counter starts again from 0
    int64_t last_uj = 0;
    int64_t total_uj = 0;
  };

  std::vector<Package> packages_;
};

}  // namespace opscope::observe
