#include "record/os/code_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>

// Of the unwinder, whose header does not declare it.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const void* _Unwind_Find_FDE(void* address, void* bases);

namespace opscope::record::patch {
namespace {

bool protect(uintptr_t address, size_t bytes, int rights) {
  const uintptr_t first_page = address & ~(page_bytes() - 1);
  return mprotect(reinterpret_cast<void*>(first_page), address + bytes - first_page, rights) == 0;
}

}  // namespace

uintptr_t page_bytes() { return static_cast<uintptr_t>(sysconf(_SC_PAGESIZE)); }

bool make_code_writable(uintptr_t address, size_t bytes) {
  return protect(address, bytes, PROT_READ | PROT_WRITE | PROT_EXEC);
}

void finish_writing_code(uintptr_t address, size_t bytes) {
  __builtin___clear_cache(reinterpret_cast<char*>(address), reinterpret_cast<char*>(address + bytes));
  protect(address, bytes, PROT_READ | PROT_EXEC);
}

uintptr_t map_code_page_near(uintptr_t address) {
  void* page =
      mmap(reinterpret_cast<void*>(address), page_bytes(), PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return page == MAP_FAILED ? 0 : reinterpret_cast<uintptr_t>(page);
}

void unmap_code_page(uintptr_t page) { munmap(reinterpret_cast<void*>(page), page_bytes()); }

Extent extent_around(uintptr_t address) {
  struct Entry {
    uint32_t length;
    uint32_t common;
    int32_t begin;  // from this field
    int32_t size;
  };
  std::array<uintptr_t, 3> bases{};  // of text, data and the function
  const void* found = _Unwind_Find_FDE(reinterpret_cast<void*>(address), bases.data());
  if (!found) return {};
  Entry entry{};
  std::memcpy(&entry, found, sizeof entry);
  // Any other encoding of addresses gives another beginning.
  const uintptr_t begin =
      reinterpret_cast<uintptr_t>(found) + offsetof(Entry, begin) + static_cast<uintptr_t>(entry.begin);
  return begin == bases[2] && entry.size > 0 ? Extent{begin, begin + static_cast<uintptr_t>(entry.size)} : Extent{};
}

}  // namespace opscope::record::patch
