// Records that stand directly in a chunk.
#pragma once

#include "capture/tags.h"
#include "capture/wire.h"

namespace opscope::capture {

// The launcher's chunks use this in place of a process key.
constexpr uint64_t kLauncherKey = 0;
// The origin of a launcher's chunk that has no time of its own. It is later than any real one.
constexpr int64_t kNoOriginNs = int64_t{1} << 60;

// First in every chunk. The two clock pairs (0, origin_ns) and (now_ticks, now_ns) fix the length of a tick.
struct ChunkInfo {
  static constexpr Tag kTag = Tag::kChunkInfo;
  uint64_t process_key = 0;  // unlike the pid, it changes at exec
  uint32_t pid = 0;
  uint32_t segment = 0;
  uint32_t sequence = 0;  // counts the process's chunks, so that a missing one shows
  int64_t origin_ns = 0;  // CLOCK_MONOTONIC
  Ticks now_ticks = 0;
  int64_t now_ns = 0;
  uint64_t dropped_records = 0;  // so far, for want of buffer space
  int64_t now_unix_ms = 0;       // the calendar's time at `now_ns`; 0 if not known
  void fields(auto& io) {
    io(process_key, pid, segment, sequence, origin_ns, now_ticks, now_ns, dropped_records, now_unix_ms);
  }
};

// A fact about the run. Keys may repeat; the known ones are in `property`.
struct Property {
  static constexpr Tag kTag = Tag::kProperty;
  std::string_view key;
  std::string_view value;
  void fields(auto& io) { io(key, value); }
};

namespace property {
constexpr std::string_view kArgument = "arg";
constexpr std::string_view kVariable = "env";
constexpr std::string_view kVersion = "opscope";
constexpr std::string_view kCpu = "cpu";
constexpr std::string_view kCores = "cores";
constexpr std::string_view kMemoryBytes = "memory_bytes";
constexpr std::string_view kRoof = "roof";
constexpr std::string_view kExperiment = "experiment";  // its flag, without the dashes
// `NAME=BUILD ID`, of the program or a library that computes, and of a library that the user preloaded.
constexpr std::string_view kBuild = "build";
constexpr std::string_view kPreload = "preload";
constexpr std::string_view kSystem = "system";        // `windows`; a capture without it is from Linux
constexpr std::string_view kFramework = "framework";  // that a process without ggml loaded
// `dense` if all threads had their stacks sampled, and `sparse` if only those that compute graphs.
constexpr std::string_view kStacks = "stacks";
// Comes before arguments and variables that hold only what may be stored. A reader redacts those that lack it.
constexpr std::string_view kRedaction = "redaction";
constexpr std::string_view kRedactedByList = "list";
}  // namespace property

// The process's totals at the time of its chunk.
struct Usage {
  static constexpr Tag kTag = Tag::kUsage;
  uint64_t cpu_us = 0;
  uint64_t minor_faults = 0;
  uint64_t major_faults = 0;
  uint64_t preemptions = 0;
  uint64_t peak_resident_kib = 0;
  bool knows_others = false;
  uint64_t others_cpu_us = 0;  // of other programs, on the cores that this one may use
  void fields(auto& io) {
    io(cpu_us, minor_faults, major_faults, preemptions, peak_resident_kib, knows_others, others_cpu_us);
  }
};

enum class StreamKind : uint8_t {
  kEvents = 0,  // records
  kLeader = 1,  // barrier entries with codes; see barriers.h
  kWorker = 2,  // barrier entries
  kApi = 3,     // calls of the C API; see api_entries.h
};

// The next bytes of one thread's stream. It holds whole records or entries.
struct Piece {
  static constexpr Tag kTag = Tag::kPiece;
  uint32_t lane = 0;  // a thread's slot, which a later thread may take over
  StreamKind kind = StreamKind::kEvents;
  Ticks base_ticks = 0;  // what the first barrier entry counts from
  Bytes bytes;
  void fields(auto& io) { io(lane, kind, base_ticks, bytes); }
};

// The process left by exit, _exit or exec, and everything before that was written.
struct ProcessEnd {
  static constexpr Tag kTag = Tag::kProcessEnd;
  int32_t status = 0;  // known only for _exit
  void fields(auto& io) { io(status); }
};

// Nothing earlier was recorded, or kept. In a launcher's chunk, it speaks for all processes.
struct WindowBegin {
  static constexpr Tag kTag = Tag::kWindowBegin;
  int64_t ns = 0;  // CLOCK_MONOTONIC
  void fields(auto& io) { io(ns); }
};

// The process's recording has ended as was asked, while it may run on.
struct WindowEnd {
  static constexpr Tag kTag = Tag::kWindowEnd;
  void fields(auto& /*io*/) {}
};

// In a launcher's chunk at the very start of a file: some of its bytes were dropped, and are not to be read.
struct Hole {
  static constexpr Tag kTag = Tag::kHole;
  uint64_t bytes_before = 0;  // from the end of this chunk
  uint64_t end_offset = 0;    // from the start of this chunk
  void fields(auto& io) { io(bytes_before, end_offset); }
};

// A sum over all that was dropped, in the launcher's chunk that has the WindowBegin.
struct EarlierTotal {
  static constexpr Tag kTag = Tag::kEarlierTotal;
  std::string_view kind;  // "requests", "phase", or the kind of a report's row, such as "op"
  std::string_view name;
  std::string_view backend;
  int64_t count = 0;  // of requests, graphs or calls
  int64_t tokens = 0;
  int64_t total_ns = 0;
  void fields(auto& io) { io(kind, name, backend, count, tokens, total_ns); }
};

// How the launched command ended.
struct RunEnd {
  static constexpr Tag kTag = Tag::kRunEnd;
  int32_t status = 0;
  int32_t killed_by = 0;
  int32_t interrupted_by = 0;  // a request to stop that reached it, even if it then left in good order
  void fields(auto& io) { io(status, killed_by, interrupted_by); }
};

}  // namespace opscope::capture
