// What the recorder asks of the system about its host's process and threads.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace opscope::record {

uint32_t process_id();
uint32_t ask_for_thread_id();
bool is_main_thread();

// All text is in UTF-8. Each argument ends with a null.
std::string read_command_line();
std::string home_folder();
// Calls `visit("NAME=value")`.
void for_each_variable(const std::function<void(std::string_view)>& visit);
// The absolute path of the capture that the environment asks for. False if it asks for none.
bool find_output_path(std::span<char> path);

// Once in a process. From then on, `release` runs in each thread that ends after having called `watch_this_thread`, and
// `reset` in each forked child.
bool watch_threads_and_forks(void (*release)(void* value), void (*reset)());
void watch_this_thread(void* value);

// Call it while the recorder is being destroyed. `finish` runs after other libraries' destructors, where the system
// can do that, and else at once.
void run_after_all_destructors(void (*finish)(void* unused));

}  // namespace opscope::record
