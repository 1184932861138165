// A recorded process's CPU time, page faults, preemptions and peak memory, and how busy others kept its cores.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>

#include "capture/chunk_records.h"

namespace opscope::drain {

class UsageMeter {
 public:
  explicit UsageMeter(pid_t pid);

  // Nothing once the process is gone. Unless `is_last`, the count of preemptions may lag by a second or so, and
  // the time of other programs may be left out.
  std::optional<capture::Usage> read(bool is_last);

 private:
  void count_preemptions();
  void count_others(uint64_t own_cpu_us);

  pid_t pid_;
  std::string folder_;
  int64_t began_ns_;
  int64_t next_read_ns_ = 0;
  // The kernel shows other processes these only by thread, and forgets a thread that has ended.
  std::map<std::string, uint64_t> preemptions_by_thread_;
  uint64_t preemptions_ = 0;
  std::optional<int64_t> first_others_us_;
  uint64_t others_us_ = 0;
  int64_t next_count_ns_ = 0;
};

}  // namespace opscope::drain
