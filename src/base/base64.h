// For bytes that travel in a page, or through another machine's shell.
#pragma once

#include <string>
#include <string_view>

namespace opscope::base {

std::string to_base64(std::string_view bytes);
// Passes over whatever is no digit, such as line ends.
std::string from_base64(std::string_view text);

}  // namespace opscope::base
