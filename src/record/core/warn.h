// The one way in which the recorder speaks to the user directly, for failures that the capture cannot carry.
#pragma once

#include <initializer_list>
#include <string_view>

namespace opscope::record {

// Call it before the program runs.
void remember_stderr();

// Prints one line, unless the program has since put a file of its own in the place of stderr. Safe in a signal
// handler.
void warn(std::initializer_list<std::string_view> parts);

}  // namespace opscope::record
