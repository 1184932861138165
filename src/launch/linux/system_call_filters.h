// Whether a process's seccomp filters would kill it for what an attached recorder does.
#pragma once

#include <sys/types.h>

namespace opscope::launch {

// Throws if they would, or if it has filters of its own that cannot be read. The filters are copied
// into a child of this process, which then makes the recorder's system calls.
void check_system_call_filters(pid_t process, bool needs_memory_files);

}  // namespace opscope::launch
