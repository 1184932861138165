#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <algorithm>
#include <array>
#include <memory>

#include "device/compute_device.h"
#include "device/opencl_devices.h"
#include "device/peak.h"
#include "device/vendor_library.h"

namespace opscope::device {
namespace {

constexpr const char* kSource = R"(
kernel void read_all(global float4* data, uint rounds) {
  float4 sum = 0;
  for (uint round = 0; round < rounds; ++round) sum += data[get_global_id(0) + round * get_global_size(0)];
  if (sum.x + sum.y + sum.z + sum.w == -1.5f) data[1] = sum;
}
kernel void multiply_add(global float4* data, uint rounds) {
  const float16 factor = data[0].x + 0.5f;
  float16 a = (float16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) + get_global_id(0);
  float16 b = a + 16, c = a + 32, d = a + 48;
  for (uint round = 0; round < rounds; round += 2) {
    a = mad(a, factor, factor); b = mad(b, factor, factor); c = mad(c, factor, factor); d = mad(d, factor, factor);
  }
  const float8 eight = a.lo + a.hi + b.lo + b.hi + c.lo + c.hi + d.lo + d.hi;
  const float4 sum = eight.lo + eight.hi;
  if (sum.x + sum.y + sum.z + sum.w == -1.5f) data[1] = sum;
})";

const VendorLibrary& opencl() {
  static const VendorLibrary library("OpenCL", {"libOpenCL.so.1", "libOpenCL.so", "OpenCL.dll"});
  return library;
}

template <class Value>
Value ask(cl_device_id device, cl_device_info which) {
  Value value{};
  OPSCOPE_CALL(opencl(), clGetDeviceInfo, device, which, sizeof value, &value, nullptr);
  return value;
}

DeviceName name_of(cl_device_id device) {
  return {ask<std::array<char, 256>>(device, CL_DEVICE_NAME).data(),
          ask<cl_device_type>(device, CL_DEVICE_TYPE) == CL_DEVICE_TYPE_CPU};
}

class OpenClDevice final : public ComputeDevice {
 public:
  explicit OpenClDevice(cl_device_id device)
      : bytes_(std::min<size_t>(wanted_buffer_bytes(name_of(device).is_software),
                                ask<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE))) {
    cl_context context = own("clReleaseContext",
                             OPSCOPE_CALL(opencl(), clCreateContext, nullptr, 1, &device, nullptr, nullptr, &error_));
    queue_ = own("clReleaseCommandQueue", OPSCOPE_CALL(opencl(), clCreateCommandQueue, context, device, 0, &error_));
    buffer_ = own("clReleaseMemObject",
                  OPSCOPE_CALL(opencl(), clCreateBuffer, context, CL_MEM_READ_WRITE, bytes_, nullptr, &error_));
    const char* source = kSource;
    cl_program program = own("clReleaseProgram",
                             OPSCOPE_CALL(opencl(), clCreateProgramWithSource, context, 1, &source, nullptr, &error_));
    OPSCOPE_CHECK(opencl(), clBuildProgram, program, 1, &device, "-w", nullptr, nullptr);
    read_ = own("clReleaseKernel", OPSCOPE_CALL(opencl(), clCreateKernel, program, "read_all", &error_));
    multiply_add_ = own("clReleaseKernel", OPSCOPE_CALL(opencl(), clCreateKernel, program, "multiply_add", &error_));
    const float value = 0.25F;
    OPSCOPE_CHECK(opencl(), clEnqueueFillBuffer, queue_, buffer_, &value, sizeof value, 0, bytes_, 0, nullptr, nullptr);
  }

  size_t buffer_bytes() const override { return bytes_; }
  void read(uint32_t threads, uint32_t rounds) override { run(read_, threads, rounds); }
  void multiply_add(uint32_t threads, uint32_t rounds) override { run(multiply_add_, threads, rounds); }
  void copy(bool to_device) override {
    if (to_device) {
      OPSCOPE_CHECK(opencl(), clEnqueueWriteBuffer, queue_, buffer_, CL_TRUE, 0, host_.size(), host_.data(), 0, nullptr,
                    nullptr);
    } else {
      OPSCOPE_CHECK(opencl(), clEnqueueReadBuffer, queue_, buffer_, CL_TRUE, 0, host_.size(), host_.data(), 0, nullptr,
                    nullptr);
    }
    OPSCOPE_CHECK(opencl(), clFinish, queue_);
  }

 private:
  // OpenCL counts references, so the order of release does not matter.
  template <class Object>
  Object own(const char* release, Object object) {
    opencl().check("creating an object", error_);
    owned_.emplace_back(object, [release](void* it) { opencl().attempt(release, it); });
    return object;
  }

  void run(cl_kernel kernel, size_t threads, cl_uint rounds) {
    const size_t group = kGroupSize;
    OPSCOPE_CHECK(opencl(), clSetKernelArg, kernel, 0, sizeof(cl_mem), static_cast<const void*>(&buffer_));
    OPSCOPE_CHECK(opencl(), clSetKernelArg, kernel, 1, sizeof rounds, &rounds);
    OPSCOPE_CHECK(opencl(), clEnqueueNDRangeKernel, queue_, kernel, 1, nullptr, &threads, &group, 0, nullptr, nullptr);
    OPSCOPE_CHECK(opencl(), clFinish, queue_);
  }

  size_t bytes_;
  cl_int error_ = CL_SUCCESS;
  std::vector<std::shared_ptr<void>> owned_;
  std::vector<char> host_ = std::vector<char>(kLinkBytes);
  cl_command_queue queue_ = nullptr;
  cl_mem buffer_ = nullptr;
  cl_kernel read_ = nullptr;
  cl_kernel multiply_add_ = nullptr;
};

}  // namespace

std::vector<model::Roof> measure_opencl(const Wanted& wanted) {
  std::vector<model::Roof> roofs;
  for (cl_device_id id : find_opencl_devices(opencl())) {
    if (!wanted(name_of(id))) continue;
    OpenClDevice device(id);
    std::ranges::copy(measure_roofs(device, name_of(id).name), std::back_inserter(roofs));
  }
  return roofs;
}

}  // namespace opscope::device
