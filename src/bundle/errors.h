// Messages put together from texts and whole numbers.
#pragma once

#include <concepts>
#include <string>
#include <string_view>

#include "base/error.h"

namespace opscope::bundle {

inline std::string as_text(std::string_view text) { return std::string(text); }
inline std::string as_text(std::integral auto number) { return std::to_string(number); }

std::string concat(const auto&... parts) { return (as_text(parts) + ...); }

[[noreturn]] void fail(const auto&... parts) { throw base::broken_input(concat(parts...)); }

// `a, b, c`, of the first twenty.
std::string list_of(const auto& items, auto name_of) {
  std::string list;
  size_t listed = 0;
  for (const auto& item : items) {
    if (++listed > 20) return list + ", …";
    list += (list.empty() ? "" : ", ") + std::string(name_of(item));
  }
  return list.empty() ? "none" : list;
}

}  // namespace opscope::bundle
