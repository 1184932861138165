// What the recorder asks of the system's loader.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "record/hook/module.h"

namespace opscope::record {

// It changes when a module is loaded, and is never 0.
uint64_t count_of_loads();
// No module is unloaded while `work` runs.
void holding_modules(const std::function<void()>& work);
// Only while the modules are held, or while the loader itself calls the recorder.
std::vector<Image::Place> loaded_images();
// Waits for any other thread that is in the middle of loading a module.
void wait_for_loader();

// Where a call through one of the caller's slots ends up, or null if it is to be left alone.
void* resolve_import(const Module& caller, const char* name, void* slot_value);

// Whether the user has had the loader put it into the program.
bool is_preloaded_by_user(const Module& module);

// The function through which a program looks other functions up by name.
#if defined(_WIN32)
constexpr const char* kLookupFunction = "GetProcAddress";
#else
constexpr const char* kLookupFunction = "dlsym";
#endif
// On Windows, a small number in place of a name asks for a function by its ordinal.
inline bool is_name(const char* name) { return reinterpret_cast<uintptr_t>(name) > 0xFFFF; }

// All of these return null on failure, and leave no error for the host to find.
void* find_function(void* library, const char* name);
// Only if the program has loaded it: CUDA is never started in a process that has not started it.
void* find_cuda_driver();
void* open_cupti();

// Whether CUDA's ops are timed although the user has not asked for that with --gpu.
bool times_cuda_unasked();

}  // namespace opscope::record
