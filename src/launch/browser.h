// Shows a file in the user's browser.
#pragma once

#include <string>

namespace opscope::launch {

// With $BROWSER or, if there is a display, with the desktop's choice. Returns whether one was started.
bool open_in_browser(const std::string& absolute_path);

std::string host_name();

}  // namespace opscope::launch
