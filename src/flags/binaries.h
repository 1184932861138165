// Which names a program's binaries hold. A variable that none of them names is one that the program cannot read.
#pragma once

#include <set>

#include "flags/launch.h"

namespace opscope::flags {

// Those of `names` that stand in the program, the libraries that it links or the ggml backends beside them.
// Nothing if that would prove nothing: the program is a script, an interpreter or a launcher, or cannot be found.
std::optional<std::set<std::string>> names_in_binaries(const std::string& program, const Words& names,
                                                       const Variables& environment);

}  // namespace opscope::flags
