// Memory of the recorder's own, apart from the host's heap.
#pragma once

#include <cstddef>

namespace opscope::record {

// Zeroed address space that costs memory only once touched; null on failure. A forked child finds it zeroed again.
void* reserve_memory(size_t bytes);

// For the handler that runs in a forked child.
void zero_reserved_memory();

}  // namespace opscope::record
