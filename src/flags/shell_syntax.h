// Cuts a script into commands and words, without running or expanding anything.
#pragma once

#include <cstdint>

#include "flags/words.h"

namespace opscope::flags {

enum class Dialect : uint8_t { kPosix, kPowerShell, kCmd };

struct ShellWord {
  std::string text;  // without its quotes
  size_t line = 1;
};
using ShellCommand = std::vector<ShellWord>;

Dialect dialect_of(std::string_view script);
std::vector<ShellCommand> split_commands(std::string_view script, Dialect dialect, size_t first_line = 1);

// The words of one command line, such as the value of an option.
Words split_words(std::string_view line);

}  // namespace opscope::flags
