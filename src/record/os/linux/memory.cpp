#include "record/core/memory.h"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include "os/linux/newer_constants.h"

namespace opscope::record {
namespace {

struct Reservation {
  std::atomic<void*> memory;
  size_t bytes;
};

std::array<Reservation, 16> reservations{};
std::atomic<size_t> reservation_count = 0;

void* map_memory(void* at, size_t bytes) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0);
  void* memory = mmap(at, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  // A child made by the bare system call runs no handler, and must not write into its parent's blocks either.
  madvise(memory, bytes, MADV_WIPEONFORK);
  return memory;
}

}  // namespace

void* reserve_memory(size_t bytes) {
  const size_t index = reservation_count.fetch_add(1);
  void* memory = index < reservations.size() ? map_memory(nullptr, bytes) : nullptr;
  if (!memory) return nullptr;
  reservations[index].bytes = bytes;
  reservations[index].memory.store(memory);
  return memory;
}

void zero_reserved_memory() {
  for (Reservation& reservation : reservations) {
    if (void* memory = reservation.memory.load()) map_memory(memory, reservation.bytes);
  }
}

}  // namespace opscope::record
