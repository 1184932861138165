// Samples one process's call stacks, and writes them as frames with names. The stacks' memory goes no further.
#pragma once

#include <chrono>

#include "observe/linux/address_space.h"
#include "observe/linux/target.h"

namespace opscope::observe {

class StackSampler {
 public:
  StackSampler(const drain::ProcessSlot& slot, const launch::SendObserved& send, bool is_dense);

  // How often `work` is due, so that no ring overflows.
  static std::chrono::milliseconds pause(bool is_dense) { return std::chrono::milliseconds(is_dense ? 100 : 500); }
  void work();

 private:
  struct Thread {
    uint32_t own_id = 0;  // in the process's namespace
    std::unique_ptr<SampledThread> events;
    uint64_t recent_samples = 0;  // since the period was last looked at
  };
  struct KnownFrame {
    uint32_t number = 0;
    uint32_t defined_until = 0;  // the first segment that does not have it
  };

  uint32_t own_id_of(pid_t tid) const;
  void start_sampling(pid_t tid);
  void take_samples(pid_t tid, Thread& thread);
  void enlarge_ring(pid_t tid, Thread& thread);
  void find_threads();
  void adjust_period();
  uint32_t frame_of(const std::vector<FrameName>& stack);
  void add_note(const std::string& id, const std::string& text);

  Target target_;
  bool is_dense_;
  AddressSpace code_;
  std::map<pid_t, Thread> threads_;
  std::vector<pid_t> seen_before_;
  uint64_t period_ns_;
  uint64_t samples_ = 0;
  uint64_t lost_samples_ = 0;
  std::map<std::pair<uint32_t, FrameName>, KnownFrame> frames_;  // by caller and name
  std::map<std::string, std::string> notes_;
  uint32_t notes_defined_until_ = 0;
};

}  // namespace opscope::observe
