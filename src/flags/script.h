// The programs that a script starts, and the variables that each gets. Branches are read as if all were taken.
#pragma once

#include "flags/check.h"

namespace opscope::flags {

// Variables that are exported after the last program make one more, without a command.
std::vector<Invocation> invocations_in(std::string_view script, const std::string& file, const Registry& registry);

struct Checked {
  Problems problems;
  size_t settings = 0;  // that a registry knows
};

// The text may also be one of the files in services.h.
// `command`, if given, is taken for the program of a script that starts none, such as a file of exports.
Checked check_script(std::string_view script, const std::string& file, const Words& command, const Registry& registry);

}  // namespace opscope::flags
