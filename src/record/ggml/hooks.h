// The hooks into ggml and llama.cpp, and what they ask of each other.
#pragma once

#include "record/core/lane.h"
#include "record/ggml/library.h"
#include "record/hook/installer.h"

namespace opscope::record::ggml {

std::span<const Hook> backend_hooks();
std::span<const Hook> buffer_hooks();
std::span<const Hook> cpu_hooks();
std::span<const Hook> llama_hooks();
std::span<const Hook> program_hooks();
std::span<const Hook> schedule_hooks();

// The same for as long as the scheduler's splits are, or 0 if that cannot be told.
uint64_t layout_serial(const abi::Scheduler* scheduler);

// What to wrap the entries of ggml's own tables for. Objects may be freed unseen, so their entries cannot be restored
// from a list: once the hooks are withdrawn, each does that at its next call, by wrapping them for no module.
inline const Module* wrapping_for(const Library& library) { return hooks_are_withdrawn() ? nullptr : &library.module; }

// Has the buffer's copies recorded from now on.
void watch_buffer(const Library& library, abi::Buffer* buffer);
// Changes whenever a buffer is allocated or freed, after which a handle may mean another buffer.
uint64_t buffer_generation();

// Likewise, whenever a backend is freed.
uint64_t backend_generation();

// Wraps all of a backend's functions, or restores them.
void watch_backend(const Library& library, abi::Backend* backend);
// The replacements for a backend's functions that queue copies.
void watch_backend_copies(const Library& library, abi::Backend* backend, const abi::BackendLayout& layout);
// Names the backend in this lane's segment, and returns its handle.
uint64_t announce_backend(Lane& lane, const Library& library, abi::Backend* backend);

// For hooks that have been withdrawn: gives the object its own functions back.
inline void restore(const Module* module, abi::Buffer* buffer) {
  if (const Library* library = Library::of(module)) watch_buffer(*library, buffer);
}
inline void restore(const Module* module, abi::Backend* backend) {
  if (const Library* library = Library::of(module)) watch_backend(*library, backend);
}

}  // namespace opscope::record::ggml
