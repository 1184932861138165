#include "record/os/code_pages.h"

#include <windows.h>

#include <initializer_list>

namespace opscope::record::patch {
namespace {

bool protect(uintptr_t address, size_t bytes, DWORD rights) {
  DWORD before = 0;
  return VirtualProtect(reinterpret_cast<void*>(address), bytes, rights, &before);
}

// Microsoft's compiler gives a function several entries where it saves registers late. Each but the first is chained.
bool continues_a_function(const RUNTIME_FUNCTION* entry, DWORD64 image) {
  constexpr unsigned kVersionBits = 3;
  return entry && (*reinterpret_cast<const uint8_t*>(image + entry->UnwindData) >> kVersionBits & UNW_FLAG_CHAININFO);
}

}  // namespace

uintptr_t page_bytes() { return 4096; }

bool make_code_writable(uintptr_t address, size_t bytes) { return protect(address, bytes, PAGE_EXECUTE_READWRITE); }

void finish_writing_code(uintptr_t address, size_t bytes) {
  protect(address, bytes, PAGE_EXECUTE_READ);
  FlushInstructionCache(GetCurrentProcess(), reinterpret_cast<void*>(address), bytes);
}

uintptr_t map_code_page_near(uintptr_t address) {
  for (void* place : {reinterpret_cast<void*>(address), static_cast<void*>(nullptr)}) {
    if (void* page = VirtualAlloc(place, page_bytes(), MEM_RESERVE | MEM_COMMIT, PAGE_EXECUTE_READ))
      return reinterpret_cast<uintptr_t>(page);
  }
  return 0;
}

void unmap_code_page(uintptr_t page) { VirtualFree(reinterpret_cast<void*>(page), 0, MEM_RELEASE); }

Extent extent_around(uintptr_t address) {
  DWORD64 image = 0;
  const RUNTIME_FUNCTION* entry = RtlLookupFunctionEntry(address, &image, nullptr);
  if (!entry) return {};
  Extent extent{image + entry->BeginAddress, image + entry->EndAddress};
  for (DWORD64 same = 0; continues_a_function(entry = RtlLookupFunctionEntry(extent.end, &same, nullptr), image);)
    extent.end = image + entry->EndAddress;
  return extent;
}

}  // namespace opscope::record::patch
