// One record of the JSON of llama.cpp's cross-backend profiler, in any of its layouts.
#pragma once

#include "read/traces/traces.h"

namespace opscope::read {

// All but its backend.
OpFacts op_in_record(const Json& record);

// The record with its strings escaped, which the profiler does not do.
std::string with_strings_escaped(std::string_view record);

}  // namespace opscope::read
