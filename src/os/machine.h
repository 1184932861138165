// The processors and the memory that this process may use.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace opscope::os {

// Their numbers. One thread of each core comes before any second one, so that few threads get whole cores.
std::vector<int> usable_cpus();
void pin_this_thread_to(int cpu);

// Of the data cache at level 1, 2 or 3, as one core sees it; 0 if it is not known.
size_t cache_bytes(int level);
size_t free_memory_bytes();
// In huge pages if the system has them. Null if there is too little.
std::shared_ptr<char> allocate_pages(size_t bytes);

// Instructions that only the system can vouch for. On x86-64, asking for AMX's tiles also enables them.
enum class CpuFeature : uint8_t { kAmxTiles, kArmHalfFloats, kArmDotProduct, kArmInt8Matrices };
bool may_use(CpuFeature feature);

// A text that differs between machines, and when one gets another processor or more memory.
std::string machine_identity();

}  // namespace opscope::os
