// Follows a capture while it is being written.
#pragma once

#include <chrono>

#include "analyze/live/monitor.h"
#include "read/following.h"

namespace opscope::library {

class FollowedRun {
 public:
  // The writer appends twice as often, so asking more often than this gains little.
  static constexpr std::chrono::milliseconds kPeriod{250};

  // Throws if the file is no capture.
  explicit FollowedRun(const std::string& path, const read::FollowOptions& options = {})
      : monitor_(read::follow_file(path, options)) {}

  // Gives `take` what has happened since the last call. If there is much, it returns after about `kPeriod` with the
  // result false, and should be called again at once.
  bool catch_up(const std::function<void(analyze::Update)>& take);

 private:
  analyze::Monitor monitor_;
};

}  // namespace opscope::library
