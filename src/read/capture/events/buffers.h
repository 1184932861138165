// A process's buffers, found by the handle that they had at some time.
#pragma once

#include "capture/graph_records.h"
#include "read/capture/stream/recording.h"

namespace opscope::read {

class Buffers {
 public:
  Buffers(const RecordedProcess& process, model::Trace& trace);

  // The buffer's index in the trace. One whose allocation was not seen is added, as allocated at `time_ns`.
  uint32_t resolve(const capture::GraphBuffer& seen, int64_t time_ns);

 private:
  uint32_t add(uint64_t handle, int64_t time_ns, std::string_view name, uint64_t bytes, bool on_host);

  model::Trace& trace_;
  const RecordedProcess& process_;
  std::map<std::pair<uint64_t, int64_t>, uint32_t> changes_;  // by handle and time; kNone where it was freed
};

}  // namespace opscope::read
