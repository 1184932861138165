// The small records of a process's past that later ones still refer to: the names of threads, backends, kernels and
// frames, and the contexts and buffers that are alive.
#pragma once

#include "read/capture/stream/recording.h"

namespace opscope::read {

class LastingRecords {
 public:
  // `events` are the next of this lane's stream.
  void take_from(capture::Bytes events, uint32_t lane);
  // Begins the process's streams with them, as if they had just been written.
  void add_to(RecordedProcess& process) const;

  // No thread has it. Its stream takes the records that are about the whole process.
  static constexpr uint32_t kSharedLane = UINT32_MAX;

 private:
  // The lane, the tag, and the handle or number that the record is about.
  using Key = std::tuple<uint32_t, capture::Tag, uint64_t>;

  void take_context(const capture::RawRecord& record);
  void take_mark(const capture::RawRecord& record);

  std::map<Key, std::vector<uint8_t>> records_;
};

}  // namespace opscope::read
