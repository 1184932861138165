#include "bundle/player.h"

#include <algorithm>

#include "bundle/errors.h"
#include "bundle/files.h"
#include "device/opencl_devices.h"

namespace opscope::bundle {

Player::Player(const Bundle& bundle, const std::string& device) : bundle_(bundle) {
  choose_device(device);
  context_ = own("clReleaseContext", "creating a context",
                 OPSCOPE_CALL(cl_, clCreateContext, nullptr, 1, &device_, nullptr, nullptr, &error_));
  queue_ = own("clReleaseCommandQueue", "creating a queue",
               OPSCOPE_CALL(cl_, clCreateCommandQueue, context_, device_, CL_QUEUE_PROFILING_ENABLE, &error_));
  std::map<std::string, cl_program> programs;
  for (const Program& program : bundle.programs) programs[program.id] = build(program);
  for (const Memory& memory : bundle.memory) {
    handles_[memory.id] = create(memory);
    if (memory.parent.empty()) starts_[memory.id] = read_data(bundle, memory.initial, memory);
  }
  kernels_.resize(bundle.steps.size());
  writes_.resize(bundle.steps.size());
  for (size_t i = 0; i < bundle.steps.size(); ++i) {
    const Step& step = bundle.steps[i];
    if (step.kind == Step::Kind::kWrite) writes_[i] = read_data(bundle, step.data, bundle.find_memory(step.target, ""));
    if (step.kind != Step::Kind::kLaunch) continue;
    kernels_[i] = own("clReleaseKernel", concat("creating the kernel ", step.kernel),
                      OPSCOPE_CALL(cl_, clCreateKernel, programs[step.program], step.kernel.c_str(), &error_));
  }
}

template <class Object>
Object Player::own(const char* release, std::string_view what, Object object) {
  cl_.check(what, error_);
  owned_.emplace_back(object, [this, release](void* it) { cl_.attempt(release, it); });
  return object;
}

void Player::choose_device(const std::string& wanted) {
  std::vector<std::string> names;
  const std::vector<cl_device_id> devices = device::find_opencl_devices(cl_);
  if (devices.empty()) fail("this machine has no OpenCL device; install its driver, or pocl-opencl-icd for the CPU");
  for (cl_device_id device : devices) names.push_back(cl_.ask_text("clGetDeviceInfo", device, CL_DEVICE_NAME));
  auto chosen = std::ranges::find_if(names, [&](const std::string& name) {
    return wanted.empty() ? name == bundle_.device : name.find(wanted) != std::string::npos;
  });
  if (chosen == names.end() && !wanted.empty())
    fail("no OpenCL device has '", wanted, "' in its name; there are ", list_of(names, std::identity()));
  if (chosen == names.end()) chosen = names.begin();
  device_name_ = *chosen;
  device_ = devices[static_cast<size_t>(chosen - names.begin())];
}

cl_program Player::build(const Program& program) {
  cl_program handle = nullptr;
  if (program.source) {
    const std::string source = read_source(bundle_, program);
    const char* text = source.c_str();
    handle = OPSCOPE_CALL(cl_, clCreateProgramWithSource, context_, 1, &text, nullptr, &error_);
  } else {
    // Drivers are known to crash on a binary that is not their own.
    if (device_name_ != bundle_.device) {
      fail("the program '", program.id, "' is a binary for ", bundle_.device, ", and this device is ", device_name_,
           "; replay it there, or give the manifest its source");
    }
    const std::string binary = read_file(bundle_, program.binary, 8 * kMaxTextBytes);
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    const size_t size = binary.size();
    handle = OPSCOPE_CALL(cl_, clCreateProgramWithBinary, context_, 1, &device_, &size, &bytes, nullptr, &error_);
  }
  own("clReleaseProgram", concat("loading the program '", program.id, "'"), handle);
  if (const cl_int error =
          OPSCOPE_CALL(cl_, clBuildProgram, handle, 1, &device_, program.options.c_str(), nullptr, nullptr)) {
    fail("the program '", program.id, "' does not build for ", device_name_, " (OpenCL error ", error,
         "): ", cl_.ask_text("clGetProgramBuildInfo", handle, device_, CL_PROGRAM_BUILD_LOG).substr(0, 2000));
  }
  return handle;
}

cl_mem Player::create(const Memory& memory) {
  const std::string what = concat("creating the memory '", memory.id, "'");
  cl_mem parent = handle_of(memory.parent);
  if (!memory.image) {
    const cl_buffer_region region{memory.offset, memory.bytes};
    return own("clReleaseMemObject", what,
               parent ? OPSCOPE_CALL(cl_, clCreateSubBuffer, parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &error_)
                      : OPSCOPE_CALL(cl_, clCreateBuffer, context_, CL_MEM_READ_WRITE, memory.bytes, nullptr, &error_));
  }
  const Image& image = *memory.image;
  const cl_image_format format{static_cast<cl_uint>(image.channel_order), static_cast<cl_uint>(image.channel_type)};
  cl_image_desc shape{static_cast<cl_uint>(image.type),
                      image.width,
                      image.height,
                      image.depth,
                      image.array_size,
                      image.row_pitch,
                      0,
                      0,
                      0,
                      {parent}};
  cl_mem handle = own("clReleaseMemObject", what,
                      OPSCOPE_CALL(cl_, clCreateImage, context_, CL_MEM_READ_WRITE, &format, &shape, nullptr, &error_));
  const std::array<size_t, 3> region = region_of(image);
  const size_t bytes =
      region[0] * region[1] * region[2] * cl_.ask<size_t>("clGetImageInfo", handle, CL_IMAGE_ELEMENT_SIZE);
  if (bytes != memory.bytes) fail("the image '", memory.id, "' takes ", bytes, " bytes, not ", memory.bytes);
  return handle;
}

cl_mem Player::handle_of(const std::string& id) const {
  return id.empty() ? nullptr : handles_.at(bundle_.find_memory(id, "a step").id);
}

void Player::set_input(const Memory& memory, std::string_view bytes) {
  if (bytes.size() > memory.bytes) fail("'", memory.id, "' has ", memory.bytes, " bytes, not ", bytes.size());
  std::ranges::copy(bytes, starts_.at(memory.id).begin());
}

cl_event Player::write(const Memory& memory, const std::string& bytes) {
  cl_event event = nullptr;
  if (memory.image) {
    OPSCOPE_CHECK(cl_, clEnqueueWriteImage, queue_, handle_of(memory.id), CL_TRUE, kOrigin.data(),
                  region_of(*memory.image).data(), 0, 0, bytes.data(), 0, nullptr, &event);
  } else {
    OPSCOPE_CHECK(cl_, clEnqueueWriteBuffer, queue_, handle_of(memory.id), CL_TRUE, 0, bytes.size(), bytes.data(), 0,
                  nullptr, &event);
  }
  return event;
}

void Player::reset() {
  for (const Memory& memory : bundle_.memory) {
    if (memory.parent.empty()) OPSCOPE_CALL(cl_, clReleaseEvent, write(memory, starts_[memory.id]));
  }
}

void Player::set_arguments(cl_kernel kernel, const Step& step) {
  for (cl_uint i = 0; i < step.arguments.size(); ++i) {
    const Argument& argument = step.arguments[i];
    const auto set = [&](size_t bytes, const void* value) {
      cl_.check(concat("setting argument ", i, " of '", step.id, "'"),
                OPSCOPE_CALL(cl_, clSetKernelArg, kernel, i, bytes, value));
    };
    if (argument.kind == Argument::Kind::kValue) set(argument.value.size(), argument.value.data());
    if (argument.kind == Argument::Kind::kLocal) set(argument.local_bytes, nullptr);
    if (argument.kind == Argument::Kind::kMemory) {
      cl_mem handle = handle_of(argument.memory);
      set(sizeof(cl_mem), static_cast<const void*>(&handle));
    }
    if (argument.kind != Argument::Kind::kSampler) continue;
    cl_sampler& sampler = samplers_[argument.sampler];
    const std::vector<cl_uint> modes(argument.sampler.begin(), argument.sampler.end());
    if (!sampler) {
      sampler = own("clReleaseSampler", "creating a sampler",
                    OPSCOPE_CALL(cl_, clCreateSampler, context_, modes[0], modes[1], modes[2], &error_));
    }
    set(sizeof(cl_sampler), static_cast<const void*>(&sampler));
  }
}

cl_event Player::enqueue(size_t position) {
  const Step& step = bundle_.steps[position];
  if (step.kind == Step::Kind::kWrite) return write(bundle_.find_memory(step.target, ""), writes_[position]);
  cl_event event = nullptr;
  if (step.kind == Step::Kind::kCopy) {
    OPSCOPE_CHECK(cl_, clEnqueueCopyBuffer, queue_, handle_of(step.source), handle_of(step.target), step.source_offset,
                  step.target_offset, step.bytes, 0, nullptr, &event);
    return event;
  }
  set_arguments(kernels_[position], step);
  const auto as_sizes = [](const std::vector<uint64_t>& sizes) {
    return std::vector<size_t>(sizes.begin(), sizes.end());
  };
  const auto or_null = [](const std::vector<size_t>& sizes) { return sizes.empty() ? nullptr : sizes.data(); };
  cl_.check(concat("launching '", step.id, "'"),
            OPSCOPE_CALL(cl_, clEnqueueNDRangeKernel, queue_, kernels_[position],
                         static_cast<cl_uint>(step.global.size()), or_null(as_sizes(step.offset)),
                         as_sizes(step.global).data(), or_null(as_sizes(step.local)), 0, nullptr, &event));
  return event;
}

std::vector<int64_t> Player::run(const std::vector<size_t>& order, Finish finish) {
  // Also after a failure: no kernel may outlive its buffers.
  const auto release = [this](cl_event event) {
    OPSCOPE_CALL(cl_, clWaitForEvents, 1, &event);
    OPSCOPE_CALL(cl_, clReleaseEvent, event);
  };
  std::vector<std::shared_ptr<_cl_event>> events;
  for (const size_t position : order) {
    events.emplace_back(enqueue(position), release);
    if (finish == Finish::kEachStep) OPSCOPE_CHECK(cl_, clFinish, queue_);
  }
  if (finish == Finish::kAtEnd) OPSCOPE_CHECK(cl_, clFinish, queue_);
  std::vector<int64_t> durations_ns;
  for (const auto& owner : events) {
    cl_event event = owner.get();
    OPSCOPE_CHECK(cl_, clWaitForEvents, 1, &event);
    const auto time_of = [&](cl_uint which) { return cl_.ask<int64_t>("clGetEventProfilingInfo", event, which); };
    durations_ns.push_back(time_of(CL_PROFILING_COMMAND_END) - time_of(CL_PROFILING_COMMAND_START));
  }
  return durations_ns;
}

std::string Player::read(const Memory& memory) const { return cl_.read(queue_, handle_of(memory.id), memory); }

}  // namespace opscope::bundle
