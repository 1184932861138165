// The chunks that have been read and are still needed, and where they can be cut into pieces.
#pragma once

#include <deque>

#include "read/capture/stream/lasting_records.h"
#include "read/capture/stream/skimmer.h"

namespace opscope::read {

// The writer empties every thread's buffers each 125 ms.
constexpr int64_t kWritingDelayNs = 150'000'000;

// A piece owns the steps that begin between two cuts. A step's records do not end with it: a worker's barriers and a
// device's stamps are written later, and its phase depends on its neighbours. So a piece takes every chunk from a
// margin before its first cut to a margin after its second. Before those come the definitions and lasting records that
// they refer to. All times here are of CLOCK_MONOTONIC.
class Backlog {
 public:
  void add(const ProcessChunk& chunk);

  // The time up to which the steps since the last cut take this much memory when decoded, if they take more in all.
  std::optional<int64_t> end_of(size_t decoded_bytes);
  // Whether the margin after such a cut has been read.
  bool can_cut_at(int64_t cut_ns) const { return end_of_margin(cut_ns).has_value(); }
  // Fills the recording's streams. With INT64_MAX it takes everything, and any later chunk starts afresh.
  // Returns when its last chunk was written.
  int64_t cut_at(int64_t cut_ns, Recording& recording);

  int64_t busy_since_ns(model::ProcessId process) const { return processes_[process].skimmer.busy_since_ns(); }
  // For a process that was most likely killed within a step.
  void forget_open_steps(model::ProcessId process);

  bool has_api_calls() const { return has_api_calls_; }
  int64_t last_cut_ns() const { return last_cut_ns_; }

 private:
  struct Held {
    SkimmedChunk chunk;
    int64_t open_since_ns = 0;  // the start of the oldest step of any process that had not ended after this chunk
    size_t bytes = 0;
  };
  struct Process {
    Skimmer skimmer;
    LastingRecords lasting;
    capture::Ticks last_cut = 0;
  };

  std::optional<size_t> end_of_margin(int64_t cut_ns) const;
  size_t start_of_margin(int64_t cut_ns) const;
  void fill(Recording& recording, size_t chunks);
  void retire(size_t chunks);

  std::deque<Held> held_;
  size_t held_bytes_ = 0;
  std::vector<Process> processes_;
  std::set<std::pair<int64_t, uint32_t>> open_since_;  // and the process, for each that has a step open
  std::vector<std::pair<int64_t, size_t>> uncut_;      // each part's time and decoded bytes, since the last cut
  size_t uncut_bytes_ = 0;
  int64_t last_cut_ns_ = INT64_MIN;
  bool has_api_calls_ = false;
  int64_t latest_records_ns_ = kWritingDelayNs;  // how long after a step its last records may be written
};

}  // namespace opscope::read
