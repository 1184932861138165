// GGML_PROFILE with no launcher: the recorder keeps a temporary capture, and has opscope render it at exit.
#pragma once

#include <span>

namespace opscope::record {

// False if the switch is not set.
bool configure_profile_switch();

// Before a recorder writes by itself: creates this process's temporary capture, and gives its path. True at once if the
// switch is not in use. False, after a warning, if the recorder cannot write by itself.
bool create_profile_capture(std::span<char> path);

// Does nothing if the switch is not in use. Safe in a signal handler.
void render_profile(const char* capture_path);

// What the program has printed comes before a summary on the console. Not safe in a signal handler.
void flush_before_profile();

}  // namespace opscope::record
