// opscope's own captures.
#pragma once

#include "read/reader.h"

namespace opscope::read {

bool is_capture(std::span<const uint8_t> head);
model::Trace read_capture(std::span<const uint8_t> bytes, const Progress& progress);

}  // namespace opscope::read
