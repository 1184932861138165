// Stretches of time, and what each kind of them is about.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "model/call.h"
#include "model/graph.h"

namespace opscope::model {

enum class SpanKind : uint8_t {
  kCall,  // into the runtime
  kGraph,
  kSplit,
  kOp,
  kKernel,
  kCopy,
  kWait,  // for a backend
  kTask,
};

// How a span's times were obtained.
enum class Method : uint8_t {
  kHostClock,
  kDeviceStamps,
  kKernelTrace,  // the vendor's tracer
  kInferred,     // from when the work was queued and when the host next saw it finished
  kStepped,      // run a piece at a time, with a wait after each
  kImported,     // as another tool's file gives them
};

struct Span {
  int64_t start_ns = 0;  // since the capture began
  int64_t duration_ns = 0;
  SpanId parent = {};    // in `ops` for a kernel, else in `spans`
  uint32_t subject = 0;  // set by a reader; analyses use the function below that fits the kind
  uint32_t experts = 0;  // in use by an op on a mixture of experts; 0 if not known
  uint16_t track = 0;
  SpanKind kind = SpanKind::kTask;
  Method method = Method::kHostClock;

  int64_t end_ns() const { return start_ns + duration_ns; }

  CallId call() const { return subject; }
  // Of a graph that is in no call: the batch that its inputs showed, or kNone.
  CallId batch() const { return subject - 1; }
  SplitId split() const { return subject; }
  GroupId group() const { return subject; }  // of an op
  KernelId kernel() const { return subject; }
  CopyId copy() const { return subject; }
  StringId name() const { return static_cast<StringId>(subject); }  // of a task, or of the backend that is waited for
};

// A thread of the program, or a queue on a device.
struct Track {
  StringId name{};
  ProcessId process = 0;
  bool on_device = false;
};

namespace task {
constexpr std::string_view kSampling = "sampling";
constexpr std::string_view kDrafting = "drafting";             // without a model, as from n-grams
constexpr std::string_view kSubmit = "submit";                 // the host's side of a split that runs on a device
constexpr std::string_view kGraphBuilding = "graph building";  // just before a graph that is in no call
constexpr std::string_view kGraphCapture = "CUDA graph capture";
constexpr std::string_view kGraphInstantiate = "CUDA graph instantiate";
constexpr std::string_view kGraphUpdate = "CUDA graph update";
constexpr std::string_view kGraphLaunch = "CUDA graph launch";
constexpr std::string_view kQueueSubmit = "queue submission";
constexpr std::string_view kDeviceWait = "wait for the device";
constexpr std::string_view kProgramBuild = "program build";
constexpr std::string_view kOwnSetUp =
    "opscope's set-up";  // loading its stamps and cloning graphs, while a device waits
}  // namespace task

// What to multiply the counts and the times of a split's ops by, because it stands in for splits that were not timed.
struct Weight {
  double calls = 1;
  double time = 1;
  double size = 1;  // how much larger their batches were, on average

  bool operator==(const Weight&) const = default;
};

// What sampling made of a split on the host.
enum class SampleRole : uint8_t {
  kAlone,   // it counts for itself: nothing was sampled, or it was kept for being slow
  kInARow,  // timed like the one before it, as at the start of a run, so it may be unlike those that were passed over
  kSpread,  // one of the samples among those that were passed over
  kPassedOver,  // its ops were not kept
};

// The part of a graph that one backend computes.
struct Split {
  SpanId span = 0;
  GraphId graph = kNone;
  StringId backend{};
  bool on_device = false;
  bool as_device_graph = false;
  bool has_ops = false;  // false where sampling passed it over, or its backend has no collector
  uint32_t first_op = 0;
  uint32_t op_count = 0;
  uint32_t threads = 0;        // that the backend was given; 0 if not known
  uint32_t timed_threads = 0;  // how many entries of `thread_times` each op has
  size_t first_thread_time = 0;
  Weight weight = {};       // as the file states it
  bool is_implied = false;  // the file marks no splits, and this one merely holds a track's ops
  SampleRole role = SampleRole::kAlone;
  bool samples_threads = false;  // only some splits of its team have `thread_times`
  // Its ops lie on several tracks, and may run at once: on the streams of one device or, in a tensor split, on several
  // devices. The ops of a tensor split have those devices' backends, and the graphs of their shares.
  bool has_parallel_ops = false;
  std::optional<int64_t> submitted_ns = {};  // when the host handed its first work to the device

  // Whether it is a sample that may stand in for others, or one of those others.
  bool takes_part_in_sampling() const {
    return graph != kNone && (on_device || role == SampleRole::kPassedOver || (has_ops && role != SampleRole::kAlone));
  }
};

// Floats halve the largest table of a trace, and are exact to one part in 16 million.
struct ThreadTime {
  float work_ns = 0;
  float wait_ns = 0;
};

// When a kernel's launch passed through its driver, where that is known.
struct Queueing {
  uint32_t kernel_run = 0;
  int64_t queued_ns = 0;
  int64_t submitted_ns = 0;
};

enum class Direction : uint8_t { kHostToHost, kHostToDevice, kDeviceToHost, kDeviceToDevice };

struct Copy {
  Direction direction = Direction::kHostToHost;
  StringId tensor{};
  StringId backend{};
  int64_t bytes = 0;
  StringId source{};  // the backend that it comes from, if that is another device and known
};

enum class MarkKind : uint8_t { kClearMemory, kSetThreads, kFreeContext, kResetCounters, kProgress };

struct Mark {
  int64_t time_ns = 0;
  MarkKind kind = MarkKind::kClearMemory;
  ContextId context;  // kNone for progress
};

}  // namespace opscope::model
