// Sets the recorder up, however it has got into the process.
#pragma once

namespace opscope::record {

// Registers everything that is hooked. It may be called again to change the detail.
void choose_hooks(bool steps, bool times_every_cpu_graph);

// If the environment asks for a capture, hooks what has been loaded. Only the first call counts.
void start_from_environment();
// Has `hook_new_modules` work in a process that was not started with the recorder.
void follow_later_modules();
// To be called whenever a module has been loaded, before its constructors run.
void hook_new_modules();

}  // namespace opscope::record
