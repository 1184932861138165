#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

namespace opscope::base {

// As in "1 run" and "3 runs".
template <typename Number>
std::string count_with_noun(Number count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace opscope::base
