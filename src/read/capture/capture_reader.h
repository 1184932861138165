// opscope's own captures.
#pragma once

#include "capture/chunk.h"
#include "read/reader.h"

namespace opscope::read {

bool is_capture(std::span<const uint8_t> head);

// Its errors come when it is read, and begin with `context`.
model::Source capture_source(capture::StoredBytes file, ReadOptions options, std::string context);

}  // namespace opscope::read
