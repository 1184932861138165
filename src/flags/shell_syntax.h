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

// Of `sh`, `powershell` or `cmd`.
Dialect dialect_named(std::string_view name);
// The one that people write on this system.
Dialect usual_dialect();
Dialect dialect_of(std::string_view script);
std::vector<ShellCommand> split_commands(std::string_view script, Dialect dialect, size_t first_line = 1);

// The words of one command line, such as the value of an option.
Words split_words(std::string_view line, Dialect dialect = usual_dialect());

}  // namespace opscope::flags
