#include "bundle/opencl.h"

#include <algorithm>

#include "bundle/errors.h"

namespace opscope::bundle {

void OpenCl::check(std::string_view name, int error) const {
  static const std::map<int, std::string_view> kMeanings = {
      {CL_MEM_OBJECT_ALLOCATION_FAILURE, "the device is out of memory"},
      {CL_OUT_OF_RESOURCES, "the device is out of resources"},
      {CL_OUT_OF_HOST_MEMORY, "the host is out of memory"},
      {CL_IMAGE_FORMAT_NOT_SUPPORTED, "the device lacks this image format"},
      {CL_MISALIGNED_SUB_BUFFER_OFFSET, "the device wants the offset aligned more coarsely"},
      {CL_INVALID_BINARY, "the binary is for another device or driver"},
      {CL_INVALID_KERNEL_NAME, "the program has no such kernel"},
      {CL_INVALID_ARG_INDEX, "the kernel has fewer arguments"},
      {CL_INVALID_ARG_SIZE, "the kernel's argument has another size"},
      {CL_INVALID_KERNEL_ARGS, "the kernel has more arguments"},
      {CL_INVALID_WORK_GROUP_SIZE, "the local size is too large, or does not divide the global size"},
      {CL_INVALID_WORK_ITEM_SIZE, "the local size is too large"},
      {CL_INVALID_BUFFER_SIZE, "the buffer is too large for the device"},
  };
  if (error == CL_SUCCESS) return;
  const auto meaning = kMeanings.find(error);
  fail(name, " failed with OpenCL error ", error, meaning == kMeanings.end() ? "" : concat(": ", meaning->second));
}

std::string OpenCl::read(cl_command_queue queue, cl_mem handle, const Memory& memory) const {
  cl_int error = CL_SUCCESS;
  cl_mem copy = OPSCOPE_CALL(*this, clCreateBuffer, ask<cl_context>("clGetMemObjectInfo", handle, CL_MEM_CONTEXT),
                             CL_MEM_READ_WRITE, memory.bytes, nullptr, &error);
  check("clCreateBuffer", error);
  const std::shared_ptr<void> owner(copy, [&](void* it) { attempt("clReleaseMemObject", it); });
  if (memory.image) {
    OPSCOPE_CHECK(*this, clEnqueueCopyImageToBuffer, queue, handle, copy, kOrigin.data(),
                  region_of(*memory.image).data(), 0, 0, nullptr, nullptr);
  } else {
    OPSCOPE_CHECK(*this, clEnqueueCopyBuffer, queue, handle, copy, 0, 0, memory.bytes, 0, nullptr, nullptr);
  }
  // The queue may be out of order.
  OPSCOPE_CHECK(*this, clEnqueueBarrierWithWaitList, queue, 0, nullptr, nullptr);
  std::string bytes(memory.bytes, '\0');
  OPSCOPE_CHECK(*this, clEnqueueReadBuffer, queue, copy, CL_TRUE, 0, bytes.size(), bytes.data(), 0, nullptr, nullptr);
  return bytes;
}

std::array<size_t, 3> region_of(const Image& image) {
  const auto extent = [](uint64_t size) { return std::max<size_t>(size, 1); };
  if (image.type == CL_MEM_OBJECT_IMAGE1D_ARRAY) return {image.width, extent(image.array_size), 1};
  return {image.width, extent(image.height),
          extent(image.type == CL_MEM_OBJECT_IMAGE2D_ARRAY ? image.array_size : image.depth)};
}

}  // namespace opscope::bundle
