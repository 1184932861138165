// Measuring, shortening and wrapping text for a terminal. All text is valid UTF-8 without control characters.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opscope::write {

size_t width_of(std::string_view text);

// Takes the middle out, since names tend to differ at their ends.
std::string shorten(std::string_view text, size_t width);

std::vector<std::string> wrap(std::string_view text, size_t width);

// For terminals that are not UTF-8. Each character is replaced by one as wide.
std::string to_ascii(std::string_view text);

}  // namespace opscope::write
