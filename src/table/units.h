// Quantities as people read them, to three figures.
#pragma once

#include <cstdint>
#include <string>

namespace opscope::table {

std::string format_number(double value);
std::string format_count(double value);
std::string format_time(double ns);
std::string format_bytes(double bytes);
std::string format_flops(double flops);
std::string format_share(double fraction);
// In UTC, such as 2026-05-01T12:00:00.250Z.
std::string format_calendar_time(int64_t unix_ms);

}  // namespace opscope::table
