// Samples one process's call stacks, and writes them as frames with names. The stacks' memory goes no further.
#pragma once

#include <poll.h>

#include "observe/linux/address_space.h"
#include "observe/linux/target.h"

namespace opscope::observe {

class StackSampler {
 public:
  StackSampler(const drain::ProcessSlot& slot, const launch::SendObserved& send, bool is_dense);

  // Empties the threads' rings.
  void take_samples();
  // A few times a second: finds new threads, and adjusts the rate.
  void look_around();
  void add_descriptors(std::vector<pollfd>& descriptors) const;
  // For the descriptor of a thread that has ended.
  void forget(int descriptor);

 private:
  struct Thread {
    Thread(pid_t tid, uint32_t its_own_id, uint64_t period_ns, bool is_dense)
        : own_id(its_own_id), events(tid, period_ns, is_dense) {}

    uint32_t own_id;  // in the process's namespace
    SampledThread events;
  };
  struct KnownFrame {
    uint32_t number = 0;
    uint32_t defined_until = 0;  // the first segment that does not have it
  };

  uint32_t own_id_of(pid_t tid) const;
  void start_sampling(pid_t tid);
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
  int64_t counting_since_ns_ = drain::monotonic_ns();
  uint64_t recent_samples_ = 0;
  uint64_t samples_ = 0;
  uint64_t lost_samples_ = 0;
  std::map<std::pair<uint32_t, FrameName>, KnownFrame> frames_;  // by caller and name
  std::map<std::string, std::string> notes_;
  uint32_t notes_defined_until_ = 0;
};

}  // namespace opscope::observe
