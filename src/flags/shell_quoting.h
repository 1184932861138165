// Writes a command and its variables as a line that a shell runs as it is.
#pragma once

#include "flags/launch.h"
#include "flags/shell_syntax.h"

namespace opscope::flags {

// Throws if the shell has no way to write one of the words. PowerShell and cmd keep the variables after the command.
std::string shell_line(const Launch& launch, Dialect dialect);

// A path in a hint, for the shells that are usual on this system.
std::string word_to_paste(const std::string& text);

}  // namespace opscope::flags
