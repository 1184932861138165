// Records of work on a device.
#pragma once

#include "capture/tags.h"
#include "capture/wire.h"

namespace opscope::capture {

using Dimensions = std::array<uint32_t, 3>;

// The kernels that a split launches, in order. Its kernels and then its launches follow.
struct PlanDefinition {
  static constexpr Tag kTag = Tag::kPlanDefinition;
  uint64_t plan = 0;
  uint32_t kernels = 0;
  uint32_t launches = 0;
  void fields(auto& io) { io(plan, kernels, launches); }
};

struct PlanKernel {
  static constexpr Tag kTag = Tag::kPlanKernel;
  uint64_t plan = 0;
  std::string_view name;  // as the driver gives it, so mangled
  int32_t registers = -1;
  int32_t static_shared_bytes = -1;
  void fields(auto& io) { io(plan, name, registers, static_shared_bytes); }
};

// Neighbouring launches with the same node form one op, which also covers the nodes before the next op's.
struct PlanLaunch {
  static constexpr Tag kTag = Tag::kPlanLaunch;
  uint64_t plan = 0;
  uint32_t node = 0;
  uint32_t kernel = 0;
  Dimensions grid{};
  Dimensions block{};
  uint32_t dynamic_shared_bytes = 0;
  // It cannot have begun before the earlier ones had ended. With side stamps, it opens a later graph of the split,
  // and one more stamp comes before its op.
  bool after_barrier = false;
  // Above 0, the split has forked: its streams start after the latest op on stream 0, whose next op waits for them all.
  uint32_t stream = 0;
  void fields(auto& io) { io(plan, node, kernel, grid, block, dynamic_shared_bytes, after_barrier, stream); }
};

enum class OpTiming : uint8_t {
  kNone = 0,
  kSideStamps = 1,     // beside the ops, in a clone of the device's graph
  kChainedStamps = 2,  // between the ops, each adding its own duration
  kActivity = 3,       // KernelActivity records
  kIntervals = 4,      // a stamp before and after each launch, from kOpsStart on
  kCommands = 5,       // QueueCommand records, which also stand in for the plan and the stamps
};

// Devices of each kind are numbered apart, for their clocks.
constexpr uint32_t kFirstVulkanDevice = 1U << 30;
constexpr uint32_t kFirstOpenClDevice = 1U << 31;

// The open split ran on a device. The stamps with its ticket give the times.
struct DeviceSplit {
  static constexpr Tag kTag = Tag::kDeviceSplit;
  uint64_t ticket = 0;  // 0 if it has no stamps, since the host was expected to wait for it
  uint32_t device = 0;
  uint64_t stream = 0;
  Ticks submitted = 0;  // just before its first work was
  uint64_t plan = 0;
  OpTiming timing = OpTiming::kNone;
  bool as_graph = false;
  bool start_stamped = true;  // if not, only its end was
  void fields(auto& io) { io(ticket, device, stream, submitted, plan, timing, as_graph, start_stamped); }
};

// The open split is one of ggml's Meta backend, which has several devices compute a share of each op. It does that in
// rounds: each device gets a part of the graph, and an all-reduce then adds up their results. This record says that one
// device has been given its part, or its share of an all-reduce, and claims the DeviceSplit that came just before it.
// Only sampled splits have their parts recorded.
struct SplitPart {
  static constexpr Tag kTag = Tag::kSplitPart;
  Ticks start = 0;  // of the host's calls
  Ticks duration = 0;
  uint64_t backend = 0;
  uint32_t graph = 0;
  bool is_all_reduce = false;  // of the last node of this backend's previous part
  void fields(auto& io) { io(start, duration, backend, graph, is_all_reduce); }
};

// A part has no stamps under its own ticket. They are a range of those that its device wrote for the whole split, and
// begin with what is kOpsStart in any other split.
struct SharedStamps {
  static constexpr Tag kTag = Tag::kSharedStamps;
  uint64_t ticket = 0;
  uint64_t shared_ticket = 0;
  uint32_t first = 0;
  uint32_t count = 0;
  bool has_end = false;  // the last of them is its kEnd; otherwise it ends with its latest op
  void fields(auto& io) { io(ticket, shared_ticket, first, count, has_end); }
};

// With chained stamps: when the host had launched each op's first kernel, as steps from `submitted` on.
struct LaunchTimes {
  static constexpr Tag kTag = Tag::kLaunchTimes;
  uint64_t ticket = 0;
  List<Ticks, 256> steps;
  void fields(auto& io) { io(ticket, steps); }
};

namespace stamp {
constexpr uint32_t kStart = 0;
constexpr uint32_t kEnd = 1;
constexpr uint32_t kOpsStart = 2;
constexpr uint32_t kFirstOpEnd = 3;
}  // namespace stamp

// The next of a ticket's stamps, in nanoseconds of the device's clock, each as a step from the one before.
struct DeviceStamps {
  static constexpr Tag kTag = Tag::kDeviceStamps;
  uint64_t ticket = 0;
  uint32_t first = 0;
  List<int64_t, 256> steps;
  void fields(auto& io) { io(ticket, first, steps); }
};

// The start and end stamps carry their ticket, modulo this, as their size of shared memory when activity is traced.
constexpr uint32_t kTicketModulus = 1024;
constexpr std::string_view kStartStampKernel = "opscope_start";
constexpr std::string_view kEndStampKernel = "opscope_end";

struct KernelName {
  static constexpr Tag kTag = Tag::kKernelName;
  uint32_t id = 0;
  std::string_view name;
  void fields(auto& io) { io(id, name); }
};

// One run of a kernel, as the vendor's tracer saw it, on the tracer's clock.
struct KernelActivity {
  static constexpr Tag kTag = Tag::kKernelActivity;
  uint32_t name = 0;
  uint32_t device = 0;
  uint32_t correlation = 0;  // counts the driver calls; all kernels of a graph launch share one
  uint64_t start_ns = 0;
  uint64_t duration_ns = 0;
  Dimensions grid{};
  Dimensions block{};
  uint32_t registers = 0;
  uint32_t static_shared_bytes = 0;
  uint32_t dynamic_shared_bytes = 0;
  uint32_t stream = 0;      // by the tracer's own numbers
  uint32_t graph_node = 0;  // grows in the order in which a graph's kernels were captured
  void fields(auto& io) {
    io(name, device, correlation, start_ns, duration_ns, grid, block, registers, static_shared_bytes,
       dynamic_shared_bytes, stream, graph_node);
  }
};

enum class CommandKind : uint8_t { kKernel = 0, kRead = 1, kWrite = 2, kCopy = 3 };

// A command on an OpenCL queue, written once it has finished.
struct QueueCommand {
  static constexpr Tag kTag = Tag::kQueueCommand;
  CommandKind kind = CommandKind::kKernel;
  std::string_view name;
  uint32_t thread = 0;
  uint32_t batch = 0;  // how often that thread had waited for a device
  uint32_t device = 0;
  uint64_t queue = 0;
  uint64_t ticket = 0;  // of its split; 0 outside any
  uint32_t node = 0;
  Dimensions global{};
  Dimensions local{};  // 0 where the driver chose
  uint64_t bytes = 0;
  Ticks called = 0;
  Ticks call_duration = 0;
  bool timed = false;
  uint64_t queued_ns = 0;  // on the device's clock; the others count from here
  int64_t until_submitted_ns = 0;
  int64_t until_start_ns = 0;
  int64_t until_end_ns = 0;
  void fields(auto& io) {
    io(kind, name, thread, batch, device, queue, ticket, node, global, local, bytes, called, call_duration, timed,
       queued_ns, until_submitted_ns, until_start_ns, until_end_ns);
  }
};

struct QueueDevice {
  static constexpr Tag kTag = Tag::kQueueDevice;
  uint32_t device = 0;
  std::string_view name;
  void fields(auto& io) { io(device, name); }
};

// The next nodes of the open split, which ran one after the other with a wait after each.
struct SteppedOps {
  static constexpr Tag kTag = Tag::kSteppedOps;
  Ticks start = 0;
  Ticks wait_cost = 0;  // what a step takes that has next to no work
  List<uint32_t, 128> nodes;
  List<Ticks, 128> durations;
  void fields(auto& io) { io(start, wait_cost, nodes, durations); }
};

}  // namespace opscope::capture
