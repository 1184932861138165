// Every OpenCL device of this machine. Include it after CL/cl.h.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "device/vendor_library.h"

namespace opscope::device {

inline std::vector<cl_device_id> find_opencl_devices(const VendorLibrary& opencl) {
  std::array<cl_platform_id, 16> platforms{};
  cl_uint count = 0;
  if (!opencl || OPSCOPE_CALL(opencl, clGetPlatformIDs, platforms.size(), platforms.data(), &count) != CL_SUCCESS)
    return {};
  std::vector<cl_device_id> devices;
  for (cl_uint i = 0; i < std::min<size_t>(count, platforms.size()); ++i) {
    std::array<cl_device_id, 16> its{};
    OPSCOPE_CALL(opencl, clGetDeviceIDs, platforms[i], CL_DEVICE_TYPE_ALL, its.size(), its.data(), nullptr);
    devices.insert(devices.end(), its.begin(), std::ranges::find(its, nullptr));
  }
  return devices;
}

}  // namespace opscope::device
