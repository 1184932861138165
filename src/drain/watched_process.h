// A recorded process, as the writer sees it from outside.
#pragma once

#include <memory>
#include <optional>

#include "capture/chunk_records.h"

namespace opscope::drain {

class WatchedProcess {
 public:
  virtual ~WatchedProcess() = default;

  virtual bool is_gone() const = 0;
  // Its CPU time, page faults, preemptions and peak memory, and how busy others kept its cores. Nothing once it is
  // gone. Unless `is_last`, the count of preemptions may lag by a second or so, and the time of other programs may be
  // left out.
  virtual std::optional<capture::Usage> read_usage(bool is_last) = 0;
};

std::unique_ptr<WatchedProcess> watch_process(uint32_t pid);

}  // namespace opscope::drain
