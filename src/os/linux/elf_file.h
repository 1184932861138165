// A 64-bit ELF file, mapped for reading. The recorder uses this too, so nothing here throws.
#pragma once

#include <elf.h>

#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace opscope::elf {

using Bytes = std::span<const uint8_t>;

// The notes that opscope leaves in programs. Each holds a 32-bit offset from itself to what it announces.
enum class NoteKind : uint32_t { kApi = 1, kLinkedRecorder = 2 };
// The place of that offset among these notes, or null.
const uint8_t* find_note(Bytes notes, size_t alignment, NoteKind kind);

// The linker's build id among these notes, or nothing.
Bytes find_build_id(Bytes notes, size_t alignment);

class File {
 public:
  explicit File(const char* path);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  // False if it cannot be read, or is something else.
  explicit operator bool() const { return header_ != nullptr; }
  Bytes bytes() const { return bytes_; }
  uint16_t machine() const { return header_->e_machine; }
  std::span<const Elf64_Phdr> segments() const;
  // Empty if the segment lies outside the file.
  Bytes contents(const Elf64_Phdr& segment) const;
  // The path of the loader; empty in a library or a fully static program.
  std::string_view interpreter() const;
  bool has_note(NoteKind kind) const;
  // The contents of the sections whose names begin so.
  std::vector<std::string_view> sections_named(std::string_view beginning) const;
  // The texts of the dynamic section's entries with this tag, such as DT_NEEDED.
  std::vector<std::string_view> dynamic_texts(int64_t tag) const;

  enum class Table : uint8_t { kFull = SHT_SYMTAB, kExported = SHT_DYNSYM };
  // Cheap, and true too if the name is only imported or is the end of another.
  bool mentions(Table table, std::string_view name) const;
  void for_each_function(Table table, const std::function<void(std::string_view name, uint64_t address)>& visit) const;
  // 0 if it is not defined here.
  uint64_t address_of(Table table, std::string_view name) const;

 private:
  template <class T>
  std::span<const T> array_at(uint64_t offset, uint64_t count) const;
  std::span<const Elf64_Shdr> sections() const;
  // Empty if there is no such section.
  std::string_view section_contents(size_t index) const;
  std::string_view text_at(size_t section, uint64_t offset) const;
  std::pair<std::span<const Elf64_Sym>, std::string_view> symbols(Table table) const;

  Bytes bytes_;
  const Elf64_Ehdr* header_ = nullptr;
};

}  // namespace opscope::elf
