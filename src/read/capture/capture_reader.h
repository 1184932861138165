// opscope's own captures.
#pragma once

#include "capture/chunk.h"
#include "read/capture/stream/follower.h"
#include "read/reader.h"

namespace opscope::read {

bool is_capture(std::span<const uint8_t> head);

// Its errors come when it is read, and begin with `context`.
model::Source capture_source(capture::StoredBytes file, ReadOptions options, std::string context);
model::LiveSource live_capture_source(GrowingFile file, std::optional<int64_t> look_back_ns, std::string context);

}  // namespace opscope::read
