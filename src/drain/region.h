// The memory through which recorded processes talk to the writer.
//
// `opscope run` makes one region for a whole command. Each process maps its head when the recorder is loaded, before
// the program can confine itself, and the rest once it loads ggml. Forked children inherit the mapping. From then on a
// process needs no file, descriptor or thread in order to record, and what it has recorded survives its death. A
// recorder with no launcher keeps a region of its own, and runs the writer as a thread. Either way the region starts as
// zeroed memory and holds no pointers.
#pragma once

#include <algorithm>
#include <string_view>

#include "drain/blocks.h"
#include "drain/tick_clock.h"

namespace opscope::drain {

constexpr uint32_t kMaxLanes = 512;
constexpr uint32_t kMaxProcesses = 128;  // that record at the same time
constexpr size_t kMaxNotes = 32;
constexpr size_t kMaxPathBytes = 4096;

// Bytes that one side writes once, and then publishes by storing their size.
template <size_t kCapacity>
struct Mailbox {
  std::atomic<uint32_t> size;
  std::array<uint8_t, kCapacity> bytes;

  capture::Bytes contents() const {
    return {bytes.data(), std::min<size_t>(size.load(std::memory_order_acquire), kCapacity)};
  }
  std::string_view text() const { return {reinterpret_cast<const char*>(bytes.data()), contents().size()}; }
  // Returns false, and publishes nothing, if the text does not fit.
  bool publish_text(std::string_view text) {
    if (text.size() > kCapacity) return false;
    std::ranges::copy(text, bytes.begin());
    size.store(static_cast<uint32_t>(text.size()), std::memory_order_release);
    return true;
  }
};

// What recording threads read on their hot path. Only the writer changes it, once the process has started.
struct alignas(64) Gate {
  std::atomic<bool> recording;  // whether anything is written
  std::atomic<bool> accepting;  // whether new calls and graphs are still taken up
  std::atomic<uint32_t> segment;
  alignas(64) std::atomic<int> open_scopes;  // the recorded calls and graphs under way, counted by their threads
  // For those who watch from outside. The upper half is the id of the thread that began the latest graph, and the lower
  // half differs from one graph to the next.
  std::atomic<uint64_t> latest_graph;
};

// As the start of a window: it opens when the writer gets the start signal.
constexpr int64_t kOnStartSignal = INT64_MAX - 1;

// What a process says of itself when it starts to record. All times are on CLOCK_MONOTONIC.
struct ProcessSetup {
  uint32_t pid;
  uint32_t pid_for_writer;  // differs in another PID namespace; 0 if it could not be told
  TickClock clock;
  int64_t segment_length_ns;
  int64_t window_from_ns;
  int64_t window_to_ns;
  int64_t opened_ns;  // 0 if the process started outside its window

  // By which a capture knows the process.
  uint64_t key() const {
    constexpr uint64_t kOddMultiplier = 0x9E3779B97F4A7C15;
    return (static_cast<uint64_t>(clock.origin_ns()) * kOddMultiplier + pid) << 1 | 1;
  }
};

struct ProcessSlot {
  Gate gate;
  ProcessSetup setup;
  std::atomic<uint64_t> dropped_records;
  std::atomic<int> end_status;
  std::atomic<bool> ending;
  std::atomic<uint32_t> flushes_asked;
  std::atomic<uint32_t> flushes_done;
  Mailbox<32 << 10> properties;                // Property records
  std::array<Mailbox<1020>, kMaxNotes> notes;  // a Note record each
};

enum class SlotState : uint8_t { kFree, kBeingFilled, kInUse };

struct Region {
  std::atomic<uint32_t> wakeups;
  std::atomic<int64_t> writer_seen_ns;  // 0 once the writer takes no more processes
  std::atomic<bool> command_has_ended;
  // What a writer that has no pipe to its launcher tells it: that all until the command's end is written, and an errno.
  std::atomic<bool> writer_has_caught_up;
  std::atomic<int> writer_error;
  std::atomic<uint32_t> unrecorded_children;  // into which their parents could not put the recorder
  std::atomic<uint32_t> loaded_frameworks;    // a bit for each of `capture::kFrameworks`
  Mailbox<kMaxPathBytes> capture_path;
  Mailbox<kMaxPathBytes> start_signal;  // see `capture::kStartSignalVariable`; emptied once it has come
  Mailbox<256 << 10> more_settings;     // a table for privacy::Settings, from the user's own registries
  BlockClaims claims;
  std::array<std::atomic<SlotState>, kMaxProcesses> states;
  std::array<ProcessSlot, kMaxProcesses> slots;
  std::array<Block, kMaxBlocks> blocks;

  void wake_writer();
  // For the writer: until the deadline, or until `wakeups` is no longer what it has seen. The wait may end early.
  void wait_for_wakeup(uint32_t seen, int64_t deadline_ns);
  bool has_writer() const {
    constexpr int64_t kLongestSilenceNs = 10'000'000'000;
    const int64_t seen_ns = writer_seen_ns.load();
    return seen_ns != 0 && monotonic_ns() - seen_ns < kLongestSilenceNs;
  }
};

// These work across processes, and are safe in a signal handler. The wait may end early.
void wait_while_equal(std::atomic<uint32_t>& word, uint32_t value, int64_t deadline_ns);
void wake_waiters(std::atomic<uint32_t>& word);

}  // namespace opscope::drain
