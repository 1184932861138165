// One thread's events in the kernel's perf interface, and the ring through which their samples come.
//
// The kernel takes each sample in a timer's or a counter's interrupt, so the thread gets no signal, and none of its
// system calls is cut short. Events are not inherited by new threads: that would add to the cost of starting each one,
// and some programs start their workers anew for every graph.
#pragma once

#include <sys/types.h>

#include <functional>
#include <vector>

#include "capture/observer_records.h"

namespace opscope::observe {

// Those that unwinding needs.
struct Registers {
  uint64_t pc = 0;
  uint64_t sp = 0;
  uint64_t fp = 0;
  uint64_t link = 0;  // only on aarch64
};

struct RawSample {
  int64_t ns = 0;  // CLOCK_MONOTONIC
  capture::Counted counted = capture::Counted::kCpuNs;
  uint64_t weight = 0;
  bool in_kernel = false;
  Registers registers = {};   // where the thread last was outside the kernel
  capture::Bytes stack = {};  // a copy of its top, from `registers.sp` on
};

class SampledThread {
 public:
  // Rings are locked memory, of which a user may have 8 MB or more. These hold 8 and 64 samples.
  static constexpr size_t kSmallRingBytes = 128 << 10;
  static constexpr size_t kLargeRingBytes = 1 << 20;

  // `with_counters` also samples each counter that the machine has.
  SampledThread(pid_t tid, uint64_t period_ns, bool with_counters, size_t ring_bytes);
  ~SampledThread();
  SampledThread(const SampledThread&) = delete;
  SampledThread& operator=(const SampledThread&) = delete;

  // The errno for which it takes no samples, or 0.
  int error() const { return error_; }
  size_t ring_bytes() const { return ring_bytes_; }

  void set_period(uint64_t period_ns);
  // Empties the ring. `on_new_code` is called before any sample that follows the loading of a library.
  void drain(const std::function<void(const RawSample&)>& on_sample, const std::function<void()>& on_new_code);
  // For want of room in the ring, since the last call.
  uint64_t take_lost_count();

 private:
  struct Event {
    int descriptor = -1;
    uint64_t id = 0;
    capture::Counted counted = capture::Counted::kCpuNs;
    uint64_t period = 0;
  };

  int descriptor() const { return events_.empty() ? -1 : events_.front().descriptor; }
  bool open_event(pid_t tid, capture::Counted counted, uint64_t period_ns);
  void read_sample(std::span<const uint64_t> words, bool in_kernel,
                   const std::function<void(const RawSample&)>& on_sample) const;

  std::vector<Event> events_;  // the clock first
  size_t ring_bytes_;
  void* ring_ = nullptr;
  uint64_t lost_ = 0;
  int error_ = 0;
};

}  // namespace opscope::observe
