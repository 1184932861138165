#include "os/windows/pe_image.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"

namespace opscope::pe {
namespace {

// Linkers import the oldest functions of Winsock by these numbers, which have been fixed since its first version.
const char* name_of_ordinal(std::string_view library, uint64_t ordinal) {
  if (base::lower_case(library) != "ws2_32.dll") return nullptr;
  return ordinal == 16 ? "recv" : ordinal == 19 ? "send" : ordinal == 22 ? "shutdown" : nullptr;
}

}  // namespace

// Windows has checked these headers before it mapped the image.
View::View(const void* base) : base_(static_cast<char*>(const_cast<void*>(base))) {
  if (!base_) return;
  const auto* headers =
      reinterpret_cast<const IMAGE_NT_HEADERS64*>(base_ + reinterpret_cast<const IMAGE_DOS_HEADER*>(base_)->e_lfanew);
  if (headers->OptionalHeader.Magic == IMAGE_NT_OPTIONAL_HDR64_MAGIC) headers_ = headers;
}

std::span<const IMAGE_SECTION_HEADER> View::sections() const {
  if (!headers_) return {};
  return {IMAGE_FIRST_SECTION(headers_), headers_->FileHeader.NumberOfSections};
}

std::string_view View::section(std::string_view name) const {
  for (const IMAGE_SECTION_HEADER& section : sections()) {
    const auto* its_name = reinterpret_cast<const char*>(section.Name);
    if (std::string_view(its_name, strnlen(its_name, sizeof section.Name)) != name) continue;
    const std::span<const char> contents = array_at<const char>(section.VirtualAddress, section.Misc.VirtualSize);
    return {contents.data(), contents.size()};
  }
  return {};
}

std::string_view View::text_at(uint64_t offset) const {
  const size_t room = offset < bytes() ? bytes() - offset : 0;
  const size_t length = room > 0 ? strnlen(base_ + offset, room) : 0;
  return length < room ? std::string_view(base_ + offset, length) : "";
}

IMAGE_DATA_DIRECTORY View::directory(unsigned index) const {
  const bool has_it = headers_ && index < headers_->OptionalHeader.NumberOfRvaAndSizes;
  return has_it ? headers_->OptionalHeader.DataDirectory[index] : IMAGE_DATA_DIRECTORY{};
}

View::Exports View::exports() const {
  const auto table = array_at<const IMAGE_EXPORT_DIRECTORY>(directory(IMAGE_DIRECTORY_ENTRY_EXPORT).VirtualAddress, 1);
  if (table.empty()) return {};
  const Exports found{array_at<const uint32_t>(table[0].AddressOfNames, table[0].NumberOfNames),
                      array_at<const uint16_t>(table[0].AddressOfNameOrdinals, table[0].NumberOfNames),
                      array_at<const uint32_t>(table[0].AddressOfFunctions, table[0].NumberOfFunctions)};
  return found.names.size() == found.indices.size() ? found : Exports{};
}

void* View::function_of(const Exports& exports, size_t name_index) const {
  const uint16_t index = exports.indices[name_index];
  const uint32_t offset = index < exports.functions.size() ? exports.functions[index] : 0;
  const IMAGE_DATA_DIRECTORY table = directory(IMAGE_DIRECTORY_ENTRY_EXPORT);
  const bool is_forwarded = offset - table.VirtualAddress < table.Size;
  return is_forwarded ? nullptr : array_at<char>(offset, 1).data();
}

void* View::exported(std::string_view name) const {
  const Exports all = exports();
  const auto found = std::ranges::lower_bound(all.names, name, {}, [&](uint32_t offset) { return text_at(offset); });
  if (found == all.names.end() || text_at(*found) != name) return nullptr;
  return function_of(all, static_cast<size_t>(found - all.names.begin()));
}

void View::for_each_export(const std::function<void(std::string_view, void*)>& visit) const {
  const Exports all = exports();
  for (size_t index = 0; index < all.names.size(); ++index) {
    if (void* function = function_of(all, index)) visit(text_at(all.names[index]), function);
  }
}

std::span<const IMAGE_IMPORT_DESCRIPTOR> View::imported_libraries() const {
  const uint32_t offset = directory(IMAGE_DIRECTORY_ENTRY_IMPORT).VirtualAddress;
  std::span<const IMAGE_IMPORT_DESCRIPTOR> list;
  for (size_t count = 1;; ++count) {
    const auto longer = array_at<const IMAGE_IMPORT_DESCRIPTOR>(offset, count);
    if (longer.empty() || longer.back().Name == 0) return list;
    list = longer;
  }
}

std::vector<std::string_view> View::needed() const {
  std::vector<std::string_view> names;
  for (const IMAGE_IMPORT_DESCRIPTOR& library : imported_libraries()) names.push_back(text_at(library.Name));
  return names;
}

void View::for_each_import(const std::function<void(const char*, void**)>& visit) const {
  for (const IMAGE_IMPORT_DESCRIPTOR& library : imported_libraries()) {
    for (size_t count = 1;; ++count) {
      const auto wanted = array_at<const uint64_t>(library.OriginalFirstThunk, count);
      const auto slots = array_at<void*>(library.FirstThunk, count);
      if (wanted.empty() || slots.empty() || wanted.back() == 0) break;
      const char* name = IMAGE_SNAP_BY_ORDINAL64(wanted.back())
                             ? name_of_ordinal(text_at(library.Name), IMAGE_ORDINAL64(wanted.back()))
                             : text_at(wanted.back() + offsetof(IMAGE_IMPORT_BY_NAME, Name)).data();
      if (name) visit(name, &slots.back());
    }
  }
}

}  // namespace opscope::pe
