#include "record/os/windows/image.h"

#include <array>
#include <atomic>
#include <cstdio>

#include "base/text.h"
#include "os/windows/pe_image.h"

namespace opscope::record {

Image::Image(const Place& place)
    : base_(place.base),
      bytes_(pe::View(base_).bytes()),
      path_(place.path),
      file_name_(base::lower_case(base::file_name_of(path_))) {
  for (const std::string_view name : pe::View(base_).needed()) needed_.push_back(base::lower_case(name));
}

std::string_view Image::library_name() const {
  const std::string_view stem = file_name().substr(0, file_name().rfind('.'));
  return stem.substr(stem.starts_with("lib") ? 3 : 0);
}

std::string Image::build_id() const {
  std::array<char, 32> digits{};
  std::snprintf(digits.data(), digits.size(), "%08x%zx", pe::View(base_).stamp(), bytes_);
  return digits.data();
}

void* Image::exported(const char* name) const { return pe::View(base_).exported(name); }

void Image::for_each_import(const std::function<void(const char*, void**)>& visit) const {
  pe::View(base_).for_each_import(visit);
}

std::vector<std::span<void*>> Image::variables() const {
  std::vector<std::span<void*>> ranges;
  for (const IMAGE_SECTION_HEADER& section : pe::View(base_).sections()) {
    if ((section.Characteristics & IMAGE_SCN_MEM_WRITE) == 0) continue;
    auto* first = reinterpret_cast<void**>(reinterpret_cast<uintptr_t>(base_) + section.VirtualAddress);
    ranges.emplace_back(first, section.Misc.VirtualSize / sizeof(void*));
  }
  return ranges;
}

bool Image::write_slot(void** slot, void* value) const {
  constexpr DWORD kExecutable = PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;
  MEMORY_BASIC_INFORMATION page{};
  DWORD rights = 0;
  // Some linkers put the table among the code, which may be running.
  if (VirtualQuery(static_cast<void*>(slot), &page, sizeof page) == 0 ||
      !VirtualProtect(static_cast<void*>(slot), sizeof value,
                      page.Protect & kExecutable ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE, &rights))
    return false;
  std::atomic_ref(*slot).store(value, std::memory_order_release);
  VirtualProtect(static_cast<void*>(slot), sizeof value, rights, &rights);
  return true;
}

}  // namespace opscope::record
