// Commands that have been queued, kept with their events until the driver has their times.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include <string>

#include "capture/device_records.h"
#include "record/hook/per_module.h"

namespace opscope::record::opencl {

// The functions of the library that the program calls, so of the same driver or loader.
struct Api {
  explicit Api(const Module& owner) : module(owner) {}

  const Module& module;
  Import<decltype(clGetEventInfo)> event_info{module, "clGetEventInfo"};
  Import<decltype(clGetEventProfilingInfo)> profiling_info{module, "clGetEventProfilingInfo"};
  Import<decltype(clRetainEvent)> retain{module, "clRetainEvent"};
  Import<decltype(clReleaseEvent)> release{module, "clReleaseEvent"};
  Import<decltype(clGetKernelInfo)> kernel_info{module, "clGetKernelInfo"};
  Import<decltype(clGetImageInfo)> image_info{module, "clGetImageInfo"};
  Import<decltype(clGetCommandQueueInfo)> queue_info{module, "clGetCommandQueueInfo"};
  Import<decltype(clGetDeviceInfo)> device_info{module, "clGetDeviceInfo"};

  bool is_whole() const {
    return event_info && profiling_info && retain && release && kernel_info && image_info && queue_info && device_info;
  }
};

struct Command {
  const Api* api = nullptr;
  cl_event event = nullptr;  // of which this holds one reference
  std::string name;
  capture::QueueCommand record;
};

void add_pending(Command command);
// Records the commands that have finished and releases their events. Never waits for the device.
void harvest_pending();

}  // namespace opscope::record::opencl
