// Cuts a capture that is still being written into recordings of about a second.
#pragma once

#include "read/capture/stream/backlog.h"
#include "read/capture/stream/chunk_finder.h"

namespace opscope::read {

struct GrowingFile {
  // The file as it is now. It sets `is_replaced` if another file has taken the place of the one that it gave last.
  std::function<capture::StoredBytes(bool& is_replaced)> look;
  // Told that nothing before this offset will be read again.
  std::function<void(size_t offset)> done_until = {};
  // How long ago the file was last written, if that was before it was opened. Otherwise 0.
  std::function<int64_t()> age_ns = {};
};

// A step is given out once it has *settled*: it has ended, and a second has passed in which its late records, such as a
// GPU's stamps and the sampling of its tokens, were written. An idle program writes nothing, so the time that passes
// after the newest chunk is taken from the file's age and the caller's clock. All other times here are of the capture's
// CLOCK_MONOTONIC.
class Follower {
 public:
  // With `look_back_ns`, it leaves out what happened longer than that before the newest chunk.
  Follower(GrowingFile file, std::optional<int64_t> look_back_ns)
      : file_(std::move(file)), look_back_ns_(look_back_ns) {}

  // Nothing if no further step has settled. Throws if the capture cannot be cut.
  std::optional<Recording> next(int64_t clock_ns);
  // From the start of the capture.
  int64_t known_until_ns() { return facts_.has_processes() ? known_until_ns_ - facts_.zero_ns() : 0; }
  int64_t lag_ns() const { return std::max<int64_t>(now_ns_ - known_until_ns_, 0); }

 private:
  struct Activity {
    int64_t written_ns = 0;
    int64_t busy_since_ns = INT64_MAX;  // the start of the oldest step that had not ended by then
  };

  void skip_old_part(const capture::StoredBytes& bytes);
  bool read_a_second(const capture::StoredBytes& bytes);
  void take(capture::Bytes records);
  void forget_silent_processes(int64_t now_ns);
  int64_t settled_until(int64_t now_ns);
  Recording cut_at(int64_t cut_ns);

  GrowingFile file_;
  std::optional<int64_t> look_back_ns_;
  RunFacts facts_;
  Backlog backlog_;

  size_t offset_ = 0;    // after the latest sound chunk
  size_t head_end_ = 0;  // where the part that was skipped begins
  int64_t from_ns_ = 0;
  int64_t newest_ns_ = 0;
  int64_t newest_written_at_ns_ = 0;  // on the caller's clock
  int64_t now_ns_ = 0;
  bool has_ended_ = false;  // the command, and nothing has been recorded since
  int64_t last_cut_ns_ = 0;
  int64_t known_until_ns_ = 0;
  std::map<uint32_t, Activity> busy_processes_;
  std::deque<Activity> chunks_;  // the latest that is a second old, and all after it
  uint64_t dropped_records_ = 0;
};

}  // namespace opscope::read
