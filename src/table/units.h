// Quantities as people read them, to three figures.
#pragma once

#include <string>

namespace opscope::table {

std::string format_number(double value);
std::string format_count(double value);
std::string format_time(double ns);
std::string format_bytes(double bytes);
std::string format_flops(double flops);
std::string format_share(double fraction);

}  // namespace opscope::table
