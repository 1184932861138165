// The memory that holds the host's code, for patches at functions' entries.
#pragma once

#include <cstddef>
#include <cstdint>

#include "record/patch/decoder.h"

namespace opscope::record::patch {

uintptr_t page_bytes();

// Other code on the same pages may be running, so they stay executable throughout.
bool make_code_writable(uintptr_t address, size_t bytes);
void finish_writing_code(uintptr_t address, size_t bytes);

// An executable page at that address, which is a multiple of 1 MiB, or else anywhere. Returns 0 if there is none.
uintptr_t map_code_page_near(uintptr_t address);
void unmap_code_page(uintptr_t page);

}  // namespace opscope::record::patch
