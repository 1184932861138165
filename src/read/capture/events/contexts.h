// A process's contexts, found by the handle that they, or their KV cache, had at some time.
#pragma once

#include "read/capture/stream/recording.h"

namespace opscope::read {

class Contexts {
 public:
  // Adds the process's contexts and marks to the trace.
  Contexts(const RecordedProcess& process, model::Trace& trace);

  uint32_t find(uint64_t handle, capture::Ticks time) const;

 private:
  std::map<std::pair<uint64_t, capture::Ticks>, uint32_t> since_;
};

}  // namespace opscope::read
