// Measures this machine's roofs.
#pragma once

#include <array>
#include <functional>
#include <set>
#include <vector>

#include "model/roof.h"

namespace opscope::device {

// Told the fraction done.
using Progress = std::function<void(double)>;

// For 1, 2, 4, … threads, up to every core that the process may use.
std::vector<model::Roof> measure_cpu(const Progress& progress);

struct DeviceName {
  std::string name;
  bool is_software = false;  // the processor, playing a GPU
};
// Asked about each device that there is, before it is opened.
using Wanted = std::function<bool(const DeviceName&)>;

// Empty if there is no driver or no device. They throw if a device fails or is too full.
std::vector<model::Roof> measure_cuda(const Wanted& wanted);
std::vector<model::Roof> measure_vulkan(const Wanted& wanted);
std::vector<model::Roof> measure_opencl(const Wanted& wanted);

struct DeviceApi {
  std::string_view name;  // with which its backends' names begin
  std::vector<model::Roof> (*measure)(const Wanted& wanted);
};
// The one that measures the most comes first.
inline constexpr std::array kDeviceApis = {DeviceApi{"CUDA", measure_cuda}, DeviceApi{"Vulkan", measure_vulkan},
                                           DeviceApi{"OpenCL", measure_opencl}};

struct PeakRequest {
  bool cpu = false;
  std::set<std::string> apis = {};
  std::set<std::string> devices = {};  // by name; empty for all
  bool software = false;               // whether a processor that plays a GPU counts
};
using OnFailure = std::function<void(const std::string& message)>;

// A device that fails is left out.
std::vector<model::Roof> measure_roofs(const PeakRequest& request,
                                       const std::function<void(std::string_view what, double done)>& on_progress,
                                       const OnFailure& on_failure);

// Tells this machine, with the cores that may be used, from others that share a home directory.
std::string machine_key();

}  // namespace opscope::device
