// Gives every kernel and transfer an event, and says which op of ggml's queued it.
#include <algorithm>
#include <tuple>

#include "record/core/thread_id.h"
#include "record/device/launch_plan.h"
#include "record/device/node_hook.h"
#include "record/ggml/scopes.h"
#include "record/opencl/commands.h"
#include "record/opencl/opencl.h"
#include "record/opencl/queues.h"

namespace opscope::record::opencl {
namespace {

using capture::CommandKind;
using capture::TaskKind;

struct OpenSplit {
  Lane* lane = nullptr;
  capture::DeviceSplit record;
  device::NodeFollower nodes;
};
// On the heap, because a thread-local with a destructor would outlive the host's own.
constinit thread_local OpenSplit* open_split = nullptr;
constinit thread_local uint32_t waits_so_far = 0;

uint32_t identify_device(Lane& lane, const Api& api, cl_command_queue queue) {
  cl_device_id device = nullptr;
  api.queue_info(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), static_cast<void*>(&device), nullptr);
  const uint32_t id = capture::kFirstOpenClDevice | static_cast<uint32_t>(mix(address_of(device), 1));
  std::array<char, 256> name{};
  if (lane.needs_definition(id) &&
      api.device_info(device, CL_DEVICE_NAME, name.size() - 1, name.data(), nullptr) == CL_SUCCESS) {
    lane.events.add(capture::QueueDevice{id, name.data()});
  }
  return id;
}

void join_split(capture::QueueCommand& command) {
  capture::DeviceSplit& split = open_split->record;
  if (split.ticket == 0) {
    split = {device::new_ticket(), command.device, command.queue, command.called, 0, capture::OpTiming::kCommands};
  }
  command.ticket = split.ticket;
  command.node = open_split->nodes.saw_launch();
}

// `call(event)` queues the command; `describe(api, command)` names it, once that has succeeded.
template <class Call, class Describe>
auto watch(const Module* module, cl_command_queue queue, cl_event* hosts_event, Call call, Describe describe) {
  Lane* lane = ggml::event_lane();
  const Api* api = lane ? per_module<Api>(module) : nullptr;
  if (!api || !api->is_whole()) return call(hosts_event);
  Command command{api, nullptr, {}, {}};
  capture::QueueCommand& record = command.record;
  record.called = Clock::now();
  const auto result = call(&command.event);
  record.call_duration = Clock::now() - record.called;
  if (!command.event) return result;
  if (hosts_event) api->retain(*hosts_event = command.event);
  record.thread = thread_id();
  record.batch = waits_so_far;
  record.queue = address_of(queue);
  record.device = identify_device(*lane, *api, queue);
  describe(*api, command);
  if (open_split) join_split(record);
  add_pending(std::move(command));
  return result;
}

void after_wait() {
  ++waits_so_far;
  harvest_pending();
}

cl_int on_kernel(Original<decltype(clEnqueueNDRangeKernel)> original, cl_command_queue queue, cl_kernel kernel,
                 cl_uint rank, const size_t* offset, const size_t* global, const size_t* local, cl_uint wait_count,
                 const cl_event* waits, cl_event* event) {
  return watch(
      original.module, queue, event,
      [&](cl_event* out) { return original.call(queue, kernel, rank, offset, global, local, wait_count, waits, out); },
      [&](const Api& api, Command& command) {
        std::array<char, 256> name{};
        api.kernel_info(kernel, CL_KERNEL_FUNCTION_NAME, name.size() - 1, name.data(), nullptr);
        command.name = name[0] ? name.data() : "(unnamed kernel)";
        const auto extent = [&](const size_t* sizes, size_t axis) {
          return !sizes ? 0 : axis < rank ? static_cast<uint32_t>(std::min<size_t>(sizes[axis], UINT32_MAX)) : 1;
        };
        for (size_t axis = 0; axis < 3; ++axis) {
          command.record.global[axis] = extent(global, axis);
          command.record.local[axis] = extent(local, axis);
        }
      });
}

// Where a transfer's arguments stand, counted from its queue at 0.
struct TransferForm {
  std::array<char, 32> name;
  CommandKind kind;
  size_t size;          // of its bytes, or of its region
  size_t image = 0;     // whose pixels the region counts
  size_t blocking = 0;  // of the flag that makes the call wait
};

template <TransferForm kForm, class Signature>
struct Transfer;

template <TransferForm kForm, class Result, class... Arguments>
struct Transfer<kForm, Result(Arguments...)> {
  static uint64_t bytes_of([[maybe_unused]] const Api& api, const std::tuple<Arguments...>& arguments) {
    const auto size = std::get<kForm.size>(arguments);
    if constexpr (std::is_pointer_v<decltype(size)>) {
      size_t pixel_bytes = 1;
      if constexpr (kForm.image != 0)
        api.image_info(std::get<kForm.image>(arguments), CL_IMAGE_ELEMENT_SIZE, sizeof pixel_bytes, &pixel_bytes,
                       nullptr);
      return size[0] * size[1] * size[2] * pixel_bytes;
    } else {
      return size;
    }
  }

  static Result on_call(Original<Result(Arguments...)> original, Arguments... given) {
    std::tuple<Arguments...> arguments(given...);
    const Result result = watch(
        original.module, std::get<0>(arguments), std::get<cl_event*>(arguments),
        [&](cl_event* out) {
          std::get<cl_event*>(arguments) = out;
          return std::apply(original.call, arguments);
        },
        [&](const Api& api, Command& command) {
          command.name = kForm.name.data();
          command.record.kind = kForm.kind;
          command.record.bytes = bytes_of(api, arguments);
        });
    if constexpr (kForm.blocking != 0) {
      if (std::get<kForm.blocking>(arguments)) after_wait();
    }
    return result;
  }
};

template <class Signature, TransferForm kForm>
constexpr Hook kTransfer = {kForm.name.data(), kWrap<&Transfer<kForm, Signature>::on_call>, is_opencl_client};

template <TaskKind kKind, class Signature>
struct Timed;

template <TaskKind kKind, class Result, class... Arguments>
struct Timed<kKind, Result(Arguments...)> {
  static Result on_call(Original<Result(Arguments...)> original, Arguments... arguments) {
    const Ticks start = Clock::now();
    const Result result = original.call(arguments...);
    // ggml's own waits and copies are recorded as such.
    if (kKind != TaskKind::kDeviceWait || !ggml::this_thread.transfer) ggml::log_task(kKind, start);
    if (kKind == TaskKind::kDeviceWait) after_wait();
    return result;
  }
};

template <class Signature>
constexpr Wrapper kBuild = kWrap<&Timed<TaskKind::kProgramBuild, Signature>::on_call>;
template <class Signature>
constexpr Wrapper kWait = kWrap<&Timed<TaskKind::kDeviceWait, Signature>::on_call>;

// The recorder's events must not keep a queue or its context alive.
cl_int on_release_queue(Original<decltype(clReleaseCommandQueue)> original, cl_command_queue queue) {
  harvest_pending();
  return original.call(queue);
}

constexpr std::array kHooks = {
    Hook{"clEnqueueNDRangeKernel", kWrap<on_kernel>, is_opencl_client},
    kTransfer<decltype(clEnqueueReadBuffer), TransferForm{{"clEnqueueReadBuffer"}, CommandKind::kRead, 4, 0, 2}>,
    kTransfer<decltype(clEnqueueWriteBuffer), TransferForm{{"clEnqueueWriteBuffer"}, CommandKind::kWrite, 4, 0, 2}>,
    kTransfer<decltype(clEnqueueCopyBuffer), TransferForm{{"clEnqueueCopyBuffer"}, CommandKind::kCopy, 5}>,
    kTransfer<decltype(clEnqueueFillBuffer), TransferForm{{"clEnqueueFillBuffer"}, CommandKind::kCopy, 5}>,
    kTransfer<decltype(clEnqueueMapBuffer), TransferForm{{"clEnqueueMapBuffer"}, CommandKind::kRead, 5, 0, 2}>,
    kTransfer<decltype(clEnqueueReadBufferRect),
              TransferForm{{"clEnqueueReadBufferRect"}, CommandKind::kRead, 5, 0, 2}>,
    kTransfer<decltype(clEnqueueWriteBufferRect),
              TransferForm{{"clEnqueueWriteBufferRect"}, CommandKind::kWrite, 5, 0, 2}>,
    kTransfer<decltype(clEnqueueCopyBufferRect), TransferForm{{"clEnqueueCopyBufferRect"}, CommandKind::kCopy, 5}>,
    kTransfer<decltype(clEnqueueReadImage), TransferForm{{"clEnqueueReadImage"}, CommandKind::kRead, 4, 1, 2}>,
    kTransfer<decltype(clEnqueueWriteImage), TransferForm{{"clEnqueueWriteImage"}, CommandKind::kWrite, 4, 1, 2}>,
    kTransfer<decltype(clEnqueueCopyImage), TransferForm{{"clEnqueueCopyImage"}, CommandKind::kCopy, 5, 1}>,
    kTransfer<decltype(clEnqueueCopyImageToBuffer),
              TransferForm{{"clEnqueueCopyImageToBuffer"}, CommandKind::kCopy, 4, 1}>,
    kTransfer<decltype(clEnqueueCopyBufferToImage),
              TransferForm{{"clEnqueueCopyBufferToImage"}, CommandKind::kCopy, 5, 2}>,
    Hook{"clBuildProgram", kBuild<decltype(clBuildProgram)>, is_opencl_client},
    Hook{"clCompileProgram", kBuild<decltype(clCompileProgram)>, is_opencl_client},
    Hook{"clLinkProgram", kBuild<decltype(clLinkProgram)>, is_opencl_client},
    Hook{"clFinish", kWait<decltype(clFinish)>, is_opencl_client},
    Hook{"clWaitForEvents", kWait<decltype(clWaitForEvents)>, is_opencl_client},
    Hook{"clReleaseCommandQueue", kWrap<on_release_queue>, is_opencl_client},
};

bool begin_split(const ggml::abi::Backend* /*backend*/, const ggml::DeviceSplit& split) {
  open_split = has_profiled_queue() ? new (std::nothrow) OpenSplit{&split.lane, {}, device::NodeFollower()} : nullptr;
  if (open_split) open_split->nodes.start(split.library, split.graph);
  return open_split != nullptr;
}

void end_split() {
  OpenSplit* split = std::exchange(open_split, nullptr);
  if (split->record.ticket != 0) {
    if (!split->nodes.was_followed()) split->record.timing = capture::OpTiming::kNone;
    split->lane->events.add(split->record);
  }
  delete split;
}

void abandon_split() { delete std::exchange(open_split, nullptr); }

void after_backend_wait(const ggml::abi::Backend* /*backend*/, int64_t /*wait_start_ns*/) { harvest_pending(); }
void before_free(const ggml::abi::Backend* /*backend*/) { harvest_pending(); }

}  // namespace

std::span<const Hook> opencl_hooks() { return kHooks; }

const ggml::DeviceBackend kOpenClBackend = {"OpenCL",      begin_split,        end_split,
                                            abandon_split, after_backend_wait, before_free};

}  // namespace opscope::record::opencl
