// The writer as a thread of the host, for when no launcher drains this process: a host must not find a child process
// that it did not start.
#pragma once

#include "drain/region.h"

namespace opscope::record {

// Call it on the main thread, so that the writer can end once that thread and all of the host's others have.
void watch_main_thread();

// Returns false if the thread cannot be started. If `when_done` is given, the recording lasts for as long as the
// capture is locked; the thread then calls that function and ends, and may be started again.
bool start_own_writer(drain::Region& region, const char* path, void (*when_done)());

// After a main thread's pthread_exit, the exit handlers run on the last thread, which may be the writer's. This does
// the flush that they would otherwise wait for in vain.
void flush_if_on_writer_thread();

// For the handler that runs in a forked child, which has no such thread.
void forget_own_writer();

}  // namespace opscope::record
