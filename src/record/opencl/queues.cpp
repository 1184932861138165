#include "record/opencl/queues.h"

#include <algorithm>
#include <vector>

#include "record/opencl/commands.h"

namespace opscope::record::opencl {
namespace {

std::atomic<bool> created_any = false;
// The latest queues that have profiling only because of the recorder.
std::array<std::atomic<cl_command_queue>, 64> altered{};
std::atomic<size_t> altered_count = 0;

cl_command_queue remember(cl_command_queue queue, bool was_altered) {
  for (auto& entry : altered) {
    cl_command_queue expected = queue;
    entry.compare_exchange_strong(expected, nullptr);
  }
  if (queue && was_altered) altered[altered_count++ % altered.size()].store(queue);
  if (queue) created_any.store(true);
  return queue;
}

cl_command_queue on_create(Original<decltype(clCreateCommandQueue)> original, cl_context context, cl_device_id device,
                           cl_command_queue_properties properties, cl_int* error) {
  return remember(original.call(context, device, properties | CL_QUEUE_PROFILING_ENABLE, error),
                  !(properties & CL_QUEUE_PROFILING_ENABLE));
}

cl_command_queue on_create_with_list(Original<decltype(clCreateCommandQueueWithProperties)> original,
                                     cl_context context, cl_device_id device, const cl_queue_properties* properties,
                                     cl_int* error) {
  std::vector<cl_queue_properties> list;
  cl_queue_properties flags = 0;
  for (const cl_queue_properties* pair = properties; pair && pair[0] != 0; pair += 2) {
    if (pair[0] == CL_QUEUE_PROPERTIES) {
      flags = pair[1];
    } else {
      list.insert(list.end(), pair, pair + 2);
    }
  }
  if (flags & (CL_QUEUE_ON_DEVICE | CL_QUEUE_PROFILING_ENABLE))
    return remember(original.call(context, device, properties, error), false);
  list.insert(list.end(), {CL_QUEUE_PROPERTIES, flags | CL_QUEUE_PROFILING_ENABLE, 0});
  return remember(original.call(context, device, list.data(), error), true);
}

cl_int on_info(Original<decltype(clGetCommandQueueInfo)> original, cl_command_queue queue, cl_command_queue_info which,
               size_t bytes, void* value, size_t* bytes_used) {
  const cl_int status = original.call(queue, which, bytes, value, bytes_used);
  if (status == CL_SUCCESS && which == CL_QUEUE_PROPERTIES && value &&
      std::ranges::any_of(altered, [&](const auto& entry) { return entry.load() == queue; })) {
    *static_cast<cl_command_queue_properties*>(value) &= ~cl_command_queue_properties{CL_QUEUE_PROFILING_ENABLE};
  }
  return status;
}

constexpr std::array kHooks = {
    Hook{"clCreateCommandQueue", kWrap<on_create>, is_opencl_client},
    Hook{"clCreateCommandQueueWithProperties", kWrap<on_create_with_list>, is_opencl_client},
    Hook{"clGetCommandQueueInfo", kWrap<on_info>, is_opencl_client},
};

}  // namespace

std::span<const Hook> queue_hooks() { return kHooks; }

bool has_profiled_queue() { return created_any.load(); }

bool is_opencl_client(const Module& module) {
  return !module.own_symbol("clEnqueueNDRangeKernel") && !module.own_symbol("clGetExtensionFunctionAddress");
}

}  // namespace opscope::record::opencl
