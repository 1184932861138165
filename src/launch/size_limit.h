// Holds a capture that is being written to a limit on disk. Its oldest segments go, and their totals stay.
//
// A file of many gigabytes cannot be copied for this, so it is changed in place. The totals are written over its start,
// and the space of what they replace is given back to the file system as a hole. Nothing moves, so writers go on
// appending and followers go on reading without a lock.
#pragma once

#include <sys/types.h>

#include <functional>

#include "capture/chunk.h"

namespace opscope::launch {

constexpr int64_t kDefaultSizeLimitBytes = 50'000'000'000;

struct SizeLimit {
  int64_t bytes = kDefaultSizeLimitBytes;
  // Given a capture's start as it is and as it will be, adds the EarlierTotal records that make up for the difference.
  // Without it, there is no limit.
  std::function<void(capture::Bytes before, capture::Bytes after, capture::ChunkBuilder& totals)> sum_up = {};
};

// Drops segments until the capture is a little under the limit, or has only its newest ones left. `file` is open for
// reading and writing.
void drop_oldest_segments(int file, const SizeLimit& limit);

// Does that in a child process, so that the caller is not held up and does not grow.
class SizeLimiter {
 public:
  explicit SizeLimiter(SizeLimit limit) : limit_(std::move(limit)) {}
  ~SizeLimiter() { finish(); }
  SizeLimiter(const SizeLimiter&) = delete;
  SizeLimiter& operator=(const SizeLimiter&) = delete;

  // Cheap enough to call many times a second, with a descriptor of the capture.
  void look_at(int file);
  // Waits until the capture is not being changed.
  void finish();

 private:
  SizeLimit limit_;
  pid_t child_ = -1;
  int64_t next_look_ns_ = 0;
};

}  // namespace opscope::launch
