// Records of what a thread did. Handles are addresses in the program, and get reused.
#pragma once

#include "capture/tags.h"
#include "capture/wire.h"

namespace opscope::capture {

struct ThreadInfo {
  static constexpr Tag kTag = Tag::kThreadInfo;
  uint32_t tid = 0;
  void fields(auto& io) { io(tid); }
};

// Records were dropped here, so open spans cannot be trusted to end.
struct Gap {
  static constexpr Tag kTag = Tag::kGap;
  void fields(auto& /*io*/) {}
};

// Something that the recorder could not do, in words for the user.
struct Note {
  static constexpr Tag kTag = Tag::kNote;
  std::string_view id;
  std::string_view text;
  void fields(auto& io) { io(id, text); }
};

struct LibraryInfo {
  static constexpr Tag kTag = Tag::kLibraryInfo;
  std::string_view name;
  std::string_view version;
  std::string_view commit;
  void fields(auto& io) { io(name, version, commit); }
};

// Vector instructions that the processor has and the CPU backend was built without.
struct UnusedInstructions {
  static constexpr Tag kTag = Tag::kUnusedInstructions;
  std::string_view names;
  void fields(auto& io) { io(names); }
};

enum class CallKind : uint8_t { kLoadModel = 0, kCreateContext = 1, kDecode = 2, kEncode = 3, kMel = 4 };

struct CallBegin {
  static constexpr Tag kTag = Tag::kCallBegin;
  Ticks time = 0;
  CallKind kind = CallKind::kDecode;
  uint64_t context = 0;
  uint32_t tokens = 0;  // 0 if the batch is opaque
  void fields(auto& io) { io(time, kind, context, tokens); }
};

// A sequence that the open call advanced, or else the latest GraphBatch.
struct BatchSequence {
  static constexpr Tag kTag = Tag::kBatchSequence;
  int32_t sequence = 0;
  int32_t first_position = 0;
  int32_t tokens = 0;
  int32_t outputs = -1;  // tokens whose logits were asked for; negative if the batch does not say
  // The place in the batch of the first of those. It is negative only if no OutputRead is recorded for this batch.
  int32_t first_output = -1;
  // These two are negative if the tokens could not be compared with those of earlier prompts and answers.
  int32_t repeated_tokens = -1;   // that occurred there, at any position
  int32_t unchanged_tokens = -1;  // from the first on, that occurred there at the same positions
  void fields(auto& io) {
    io(sequence, first_position, tokens, outputs, first_output, repeated_tokens, unchanged_tokens);
  }
};

struct CallEnd {
  static constexpr Tag kTag = Tag::kCallEnd;
  Ticks time = 0;
  int32_t status = 0;
  void fields(auto& io) { io(time, status); }
};

struct ContextInfo {
  static constexpr Tag kTag = Tag::kContextInfo;
  Ticks time = 0;
  uint64_t context = 0;
  uint64_t memory = 0;  // its KV cache, which marks may name instead
  bool created = false;
  std::string_view model;
  uint64_t model_bytes = 0;
  uint32_t layers = 0;
  uint32_t context_tokens = 0;
  uint32_t batch_tokens = 0;
  uint32_t microbatch_tokens = 0;
  uint32_t sequences = 0;  // that it has room for; 0 if not known
  void fields(auto& io) {
    io(time, context, memory, created, model, model_bytes, layers, context_tokens, batch_tokens, microbatch_tokens,
       sequences);
  }
  // Every segment describes a context again.
  bool repeats(const ContextInfo& earlier) const {
    return !created && context == earlier.context && memory == earlier.memory && model == earlier.model &&
           context_tokens == earlier.context_tokens;
  }
};

enum class MarkKind : uint8_t {
  kClearMemory = 0,
  kSetThreads = 1,
  kFreeContext = 2,
  kResetCounters = 3,
  kProgress = 4
};

struct Mark {
  static constexpr Tag kTag = Tag::kMark;
  Ticks time = 0;
  MarkKind kind = MarkKind::kClearMemory;
  uint64_t handle = 0;
  void fields(auto& io) { io(time, kind, handle); }
};

enum class TaskKind : uint8_t {
  kSampling = 0,
  kGraphCapture = 1,
  kGraphInstantiate = 2,
  kGraphUpdate = 3,
  kGraphLaunch = 4,
  kQueueSubmit = 5,
  kDeviceWait = 6,
  kProgramBuild = 7,
  kOwnSetUp = 8,
  kDrafting = 9,
};

struct Task {
  static constexpr Tag kTag = Tag::kTask;
  Ticks start = 0;
  Ticks duration = 0;
  TaskKind kind = TaskKind::kSampling;
  void fields(auto& io) { io(start, duration, kind); }
};

struct GraphBegin {
  static constexpr Tag kTag = Tag::kGraphBegin;
  Ticks time = 0;
  Ticks building = 0;  // since the program began to build it, outside any call; 0 if it was built for an earlier run
  void fields(auto& io) { io(time, building); }
};

struct GraphEnd {
  static constexpr Tag kTag = Tag::kGraphEnd;
  Ticks time = 0;
  void fields(auto& io) { io(time); }
};

// The part of a graph that one backend computes. Its nodes are named at the begin or, for a device, at the end.
// One that comes after a GraphEnd, with no GraphBegin between them, goes on with the graph that seemed to have ended.
struct SplitBegin {
  static constexpr Tag kTag = Tag::kSplitBegin;
  Ticks time = 0;
  uint64_t backend = 0;  // 0 when the program calls the CPU code directly
  uint32_t graph = 0;
  void fields(auto& io) { io(time, backend, graph); }
};

// Which other splits a split on the host may stand in for.
enum class SampleRole : uint8_t {
  kAlone = 0,   // none: every split is timed, or this one was kept for being slow
  kInARow = 1,  // the split of its kind before it was timed too, as at the start of a run
  kSpread = 2,  // the split of its kind before it was passed over
};

// The open split's ops are timed on the host, in this thread's leader stream.
struct HostOps {
  static constexpr Tag kTag = Tag::kHostOps;
  uint32_t threads = 0;       // 0 if the backend does not say
  bool has_barriers = false;  // in every thread's stream
  SampleRole role = SampleRole::kAlone;
  bool samples_threads = false;  // only some splits of this team have their barriers logged
  void fields(auto& io) { io(threads, has_barriers, role, samples_threads); }
};

// In place of HostOps, after the open split has run: sampling has left its ops out.
struct HostOpsPassedOver {
  static constexpr Tag kTag = Tag::kHostOpsPassedOver;
  uint32_t threads = 0;
  void fields(auto& io) { io(threads); }
};

struct SplitEnd {
  static constexpr Tag kTag = Tag::kSplitEnd;
  Ticks time = 0;
  uint32_t graph = 0;
  int32_t status = 0;
  uint32_t leader_entries = 0;
  void fields(auto& io) { io(time, graph, status, leader_entries); }
};

// Bit 0: the destination is a device. Bit 1: the source is.
enum class Direction : uint8_t { kHostToHost = 0, kHostToDevice = 1, kDeviceToHost = 2, kDeviceToDevice = 3 };

struct Copy {
  static constexpr Tag kTag = Tag::kCopy;
  Ticks start = 0;
  Ticks duration = 0;
  Direction direction = Direction::kHostToHost;
  uint64_t bytes = 0;
  uint64_t queued_on = 0;  // the backend, if the call only queued the copy
  std::string_view tensor;
  std::string_view buffer;
  std::string_view source_buffer = {};  // only of a copy between devices
  void fields(auto& io) { io(start, duration, direction, bytes, queued_on, tensor, buffer, source_buffer); }
};

// The thread waited until the backend had finished everything queued on it.
struct Wait {
  static constexpr Tag kTag = Tag::kWait;
  Ticks start = 0;
  Ticks duration = 0;
  uint64_t backend = 0;  // 0 for a wait on an event
  void fields(auto& io) { io(start, duration, backend); }
};

// Stands before a thread's first use of the handle in each segment.
struct BackendInfo {
  static constexpr Tag kTag = Tag::kBackendInfo;
  uint64_t backend = 0;
  std::string_view name;
  bool asynchronous = false;
  void fields(auto& io) { io(backend, name, asynchronous); }
};

// Taken when a backend first computes, so after the program's allocations.
struct DeviceInfo {
  static constexpr Tag kTag = Tag::kDeviceInfo;
  std::string_view backend;
  std::string_view description;
  uint64_t free_bytes = 0;
  uint64_t total_bytes = 0;
  void fields(auto& io) { io(backend, description, free_bytes, total_bytes); }
};

struct BufferAlloc {
  static constexpr Tag kTag = Tag::kBufferAlloc;
  Ticks time = 0;
  uint64_t buffer = 0;
  std::string_view name;
  uint64_t bytes = 0;
  bool on_host = false;
  void fields(auto& io) { io(time, buffer, name, bytes, on_host); }
};

struct BufferFree {
  static constexpr Tag kTag = Tag::kBufferFree;
  Ticks time = 0;
  uint64_t buffer = 0;
  void fields(auto& io) { io(time, buffer); }
};

}  // namespace opscope::capture
