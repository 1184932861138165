// tensor-profiler's event file.
#pragma once

#include "model/trace.h"
#include "read/input/input.h"

namespace opscope::read {

// Where reading should start, if this is the head of such a file.
std::optional<size_t> event_csv_start(std::string_view head);

model::Trace read_event_csv(Input& input);

}  // namespace opscope::read
