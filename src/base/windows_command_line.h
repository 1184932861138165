// A program on Windows gets one line, which its C library cuts into words. These follow that library's rules.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opscope::base {

// CommandLineToArgvW would do nearly the same, but loads the whole shell into a host that may not want it.
std::vector<std::string> split_command_line(std::string_view line);
// A word as that library reads it back, if it is not the first.
std::string in_windows_quotes(const std::string& word);
std::string join_command_line(const std::vector<std::string>& words);

}  // namespace opscope::base
