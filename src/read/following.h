// Opens a capture that is still being written.
#pragma once

#include <optional>
#include <string>

#include "model/source.h"

namespace opscope::read {

struct FollowOptions {
  // Leaves out what happened longer than this before the newest record.
  std::optional<int64_t> look_back_ns = {};
  // For a capture that nobody else will read: what has been read is given back to the disk.
  bool discards = false;
};

// Throws if the file is no capture. It goes on with any file that takes its place, as under --keep-last.
model::LiveSource follow_file(const std::string& path, const FollowOptions& options = {});

}  // namespace opscope::read
