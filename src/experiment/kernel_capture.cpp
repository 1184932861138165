#include "experiment/kernel_capture.h"

#include <cstring>
#include <mutex>
#include <set>

#include "bundle/errors.h"
#include "bundle/selector.h"
#include "capture/experiment_records.h"
#include "experiment/settings.h"
#include "experiment/stretch.h"
#include "record/ggml/scopes.h"

namespace opscope::experiment {
namespace {

using record::Original;

struct Follower {
  std::recursive_mutex mutex;
  std::optional<bundle::OpenCl> cl;
  std::optional<bundle::Selector> selector;
  std::optional<Stretch> stretch;
  bool is_done = false;
  // An argument is a handle only if it is one of these; a scalar of that size is never looked into.
  std::set<const void*> memories;
  std::set<const void*> samplers;
  std::map<cl_kernel, std::map<cl_uint, GivenArgument>> arguments;
  std::vector<cl_event> user_events;
};

Follower& follower() {
  static auto* const instance = new Follower;
  return *instance;
}

// A driver may call its own functions by their public names.
constinit thread_local bool is_inside_opencl = false;

void give_up(Follower& state, const std::exception& error) {
  state.is_done = true;
  record::note("capture-failed", bundle::concat("A process saved no bundle: ", error.what(), "."));
}

// Runs `work(state)` unless the capture is over. A failure ends the capture, and the program goes on.
void follow(const record::Module* module, auto work) {
  if (is_inside_opencl) return;
  Follower& state = follower();
  const std::lock_guard lock(state.mutex);
  if (state.is_done) return;
  is_inside_opencl = true;
  try {
    if (!state.cl) state.cl.emplace({module->path().c_str()});
    work(state);
  } catch (const std::exception& error) {
    give_up(state, error);
  }
  is_inside_opencl = false;
}

void end_stretch(Follower& state) {
  state.is_done = true;
  if (!state.stretch) return;
  if (state.selector->awaits_end())
    record::note("capture-short", "The bundle ends early: the program stopped before the selector's last launch.");
  const Stretch::Saved saved = state.stretch->save();
  state.stretch.reset();
  if (record::Lane* lane = record::ggml::event_lane())
    lane->events.add(capture::SavedFile{saved.folder, saved.bytes, saved.launches});
}

void begin_stretch(Follower& state) {
  state.stretch.emplace(*state.cl, variable(capture::kBundleVariable).value_or("."));
  static const pid_t owner = getpid();
  std::atexit([] {
    if (getpid() == owner) follow(nullptr, end_stretch);
  });
}

// Waiting for a command that waits for the program would never end.
void refuse_open_user_events(Follower& state) {
  for (cl_event event : state.user_events) {
    if (state.cl->ask<cl_int>("clGetEventInfo", event, CL_EVENT_COMMAND_EXECUTION_STATUS) > CL_COMPLETE)
      bundle::fail("a user event is still open during the selected launches, which may be waiting for it");
  }
}

// `queue_it()` is the program's own call. `take(state, run)` may make it with `run()`; if not, it is made afterwards.
cl_int intercept(const record::Module* module, auto queue_it, auto take) {
  std::optional<cl_int> status;
  follow(module, [&](Follower& state) { take(state, [&] { return *(status = queue_it()) == CL_SUCCESS; }); });
  return status ? *status : queue_it();
}

cl_int on_launch(Original<decltype(clEnqueueNDRangeKernel)> original, cl_command_queue queue, cl_kernel kernel,
                 cl_uint rank, const size_t* offset, const size_t* global, const size_t* local, cl_uint wait_count,
                 const cl_event* waits, cl_event* event) {
  const auto queue_it = [&] {
    return original.call(queue, kernel, rank, offset, global, local, wait_count, waits, event);
  };
  return intercept(original.module, queue_it, [&](Follower& state, auto run) {
    if (!state.selector) state.selector.emplace(*variable(capture::kKernelsVariable));
    record::ggml::event_lane();
    bundle::Step step;
    step.kernel = state.cl->ask_text("clGetKernelInfo", kernel, CL_KERNEL_FUNCTION_NAME);
    if (step.kernel.empty() || !global || rank < 1 || rank > 3) return;
    if (state.selector->takes(step.kernel)) {
      step.global.assign(global, global + rank);
      if (local) step.local.assign(local, local + rank);
      if (offset) step.offset.assign(offset, offset + rank);
      refuse_open_user_events(state);
      if (!state.stretch) begin_stretch(state);
      state.stretch->add_launch({queue, {waits, waits ? wait_count : 0}, run}, kernel, step, state.arguments[kernel]);
    }
    if (state.stretch && state.stretch->is_full()) {
      record::note("capture-short", "The bundle ends early: it has reached the limit of its steps.");
      end_stretch(state);
    }
    if (state.selector->has_ended()) end_stretch(state);
  });
}

cl_int on_copy(Original<decltype(clEnqueueCopyBuffer)> original, cl_command_queue queue, cl_mem source, cl_mem target,
               size_t source_offset, size_t target_offset, size_t bytes, cl_uint wait_count, const cl_event* waits,
               cl_event* event) {
  const auto queue_it = [&] {
    return original.call(queue, source, target, source_offset, target_offset, bytes, wait_count, waits, event);
  };
  return intercept(original.module, queue_it, [&](Follower& state, auto run) {
    if (!state.stretch || state.stretch->is_full()) return;
    refuse_open_user_events(state);
    bundle::Step step;
    step.source_offset = source_offset;
    step.target_offset = target_offset;
    step.bytes = bytes;
    state.stretch->add_copy({queue, {waits, waits ? wait_count : 0}, run}, source, target, step);
  });
}

cl_int on_argument(Original<decltype(clSetKernelArg)> original, cl_kernel kernel, cl_uint index, size_t bytes,
                   const void* value) {
  const cl_int status = original.call(kernel, index, bytes, value);
  if (status != CL_SUCCESS) return status;
  follow(original.module, [&](Follower& state) {
    GivenArgument given{value ? std::string(static_cast<const char*>(value), bytes) : "", bytes};
    void* handle = nullptr;
    if (value && bytes == sizeof handle) std::memcpy(static_cast<void*>(&handle), value, bytes);
    if (state.memories.contains(handle)) given.memory = static_cast<cl_mem>(handle);
    if (state.samplers.contains(handle)) given.sampler = static_cast<cl_sampler>(handle);
    state.arguments[kernel][index] = given;
  });
  return status;
}

cl_int on_shared_argument(Original<decltype(clSetKernelArgSVMPointer)> original, cl_kernel kernel, cl_uint index,
                          const void* pointer) {
  follow(original.module, [&](Follower& state) { state.arguments[kernel].erase(index); });
  return original.call(kernel, index, pointer);
}

// Has the driver keep the names and types of arguments, which make a manifest readable.
cl_int on_build(Original<decltype(clBuildProgram)> original, cl_program program, cl_uint device_count,
                const cl_device_id* devices, const char* options, void(CL_CALLBACK* notify)(cl_program, void*),
                void* data) {
  bool has_source = false;
  follow(original.module, [&](Follower& state) {
    has_source = !state.cl->ask_text("clGetProgramInfo", program, CL_PROGRAM_SOURCE).empty();
  });
  const std::string with_names = bundle::concat(options ? options : "", kArgumentNamesOption);
  return original.call(program, device_count, devices, has_source ? with_names.c_str() : options, notify, data);
}

// A handle may be that of an object which is gone.
void remember(Follower& state, cl_mem memory) {
  state.samplers.erase(memory);
  state.memories.insert(memory);
}
void remember(Follower& state, cl_sampler sampler) {
  state.memories.erase(sampler);
  state.samplers.insert(sampler);
}
void remember(Follower& state, cl_event event) {
  OPSCOPE_CHECK(*state.cl, clRetainEvent, state.user_events.emplace_back(event));
}

template <class Signature>
struct Creation;

template <class Object, class... Arguments>
struct Creation<Object(Arguments...)> {
  static Object on_call(Original<Object(Arguments...)> original, Arguments... arguments) {
    const Object object = original.call(arguments...);
    if (object) follow(original.module, [&](Follower& state) { remember(state, object); });
    return object;
  }
};

cl_kernel on_clone(Original<decltype(clCloneKernel)> original, cl_kernel kernel, cl_int* error) {
  cl_kernel clone = original.call(kernel, error);
  follow(original.module, [&](Follower& state) { state.arguments[clone] = state.arguments[kernel]; });
  return clone;
}

}  // namespace

std::span<const record::Hook> kernel_capture_hooks() {
  using record::Hook;
  using record::kWrap;
#define OPSCOPE_CREATION(function) \
  Hook { #function, kWrap < &Creation < decltype(function)> ::on_call> }
  static const std::array hooks = {
      Hook{"clEnqueueNDRangeKernel", kWrap<on_launch>},
      Hook{"clEnqueueCopyBuffer", kWrap<on_copy>},
      Hook{"clSetKernelArg", kWrap<on_argument>},
      Hook{"clSetKernelArgSVMPointer", kWrap<on_shared_argument>},
      Hook{"clBuildProgram", kWrap<on_build>},
      Hook{"clCloneKernel", kWrap<on_clone>},
      OPSCOPE_CREATION(clCreateBuffer),
      OPSCOPE_CREATION(clCreateBufferWithProperties),
      OPSCOPE_CREATION(clCreateSubBuffer),
      OPSCOPE_CREATION(clCreateImage),
      OPSCOPE_CREATION(clCreateImageWithProperties),
      OPSCOPE_CREATION(clCreateImage2D),
      OPSCOPE_CREATION(clCreateImage3D),
      OPSCOPE_CREATION(clCreateSampler),
      OPSCOPE_CREATION(clCreateSamplerWithProperties),
      OPSCOPE_CREATION(clCreateUserEvent),
      kLookupHook,
  };
  return hooks;
}

}  // namespace opscope::experiment
