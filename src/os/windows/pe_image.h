// The tables of a 64-bit program or DLL that is mapped as an image. Every address in them is checked, since the file
// may be any.
#pragma once

#include <windows.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace opscope::pe {

class View {
 public:
  explicit View(const void* base);

  // False, and all else is empty, for an image of 32 bits.
  explicit operator bool() const { return headers_ != nullptr; }
  bool is_for_this_processor() const { return headers_ && headers_->FileHeader.Machine == IMAGE_FILE_MACHINE_AMD64; }
  size_t bytes() const { return headers_ ? headers_->OptionalHeader.SizeOfImage : 0; }
  // The linker's time stamp, or its digest of a reproducible build.
  uint32_t stamp() const { return headers_ ? headers_->FileHeader.TimeDateStamp : 0; }

  std::span<const IMAGE_SECTION_HEADER> sections() const;
  // Empty if there is none of that name.
  std::string_view section(std::string_view name) const;

  // Null if there is none, or if it only points to another DLL's.
  void* exported(std::string_view name) const;
  void for_each_export(const std::function<void(std::string_view name, void* function)>& visit) const;

  std::vector<std::string_view> needed() const;
  // A function that is imported by its ordinal alone is left out, unless it is one of the sockets' that are hooked.
  void for_each_import(const std::function<void(const char* name, void** slot)>& visit) const;

 private:
  struct Exports {
    std::span<const uint32_t> names;  // in order
    std::span<const uint16_t> indices;
    std::span<const uint32_t> functions;
  };

  template <class Value>
  std::span<Value> array_at(uint64_t offset, uint64_t count) const {
    const bool fits = offset != 0 && offset <= bytes() && count <= (bytes() - offset) / sizeof(Value);
    return fits ? std::span(reinterpret_cast<Value*>(base_ + offset), count) : std::span<Value>();
  }
  std::string_view text_at(uint64_t offset) const;
  IMAGE_DATA_DIRECTORY directory(unsigned index) const;
  Exports exports() const;
  void* function_of(const Exports& exports, size_t name_index) const;
  std::span<const IMAGE_IMPORT_DESCRIPTOR> imported_libraries() const;

  char* base_;
  const IMAGE_NT_HEADERS64* headers_ = nullptr;
};

// The section in which include/opscope/opscope.h keeps a module's link to the recorder.
constexpr std::string_view kApiSection = ".opscope";

}  // namespace opscope::pe
