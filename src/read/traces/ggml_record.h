// One record of the JSON of llama.cpp's cross-backend profiler, in any of its layouts.
#pragma once

#include "read/traces/traces.h"

namespace opscope::read {

// What changes between the runs of a record.
enum Varying : uint8_t { kStart, kDuration, kBytes };
using Numbers = std::array<int64_t, 3>;

// Takes them out of the text, if they are plain and in the profiler's order.
bool split_numbers(std::string_view text, Numbers& numbers, std::string& rest);
bool is_plausible(const Numbers& numbers);

// All but its backend.
OpFacts op_in_record(const Json& record);

// The record with its strings escaped, which the profiler does not do.
std::string with_strings_escaped(std::string_view record);

}  // namespace opscope::read
