// A loaded ELF object: its exported symbols, and the slots through which it calls other objects.
#pragma once

#include <link.h>

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "os/linux/elf_file.h"

namespace opscope::record {

// Reads the tables in memory rather than calling dlopen, which is not safe while the loader runs constructors.
class Image {
 public:
  using Place = dl_phdr_info;
  explicit Image(const Place& info);

  bool is(const Place& info) const { return info.dlpi_addr == base_ && path_ == info.dlpi_name; }

  // All three are empty for the program itself. The last is `ggml-base` for `libggml-base.so.0`.
  const std::string& path() const { return path_; }
  std::string_view file_name() const { return std::string_view(path_).substr(path_.rfind('/') + 1); }
  std::string_view library_name() const;
  bool contains(const void* address) const;

  void* at(uint64_t file_address) const { return reinterpret_cast<void*>(base_ + file_address); }
  // False if the file has been replaced since.
  bool was_loaded_from(const elf::File& file) const;
  // The first digits of the linker's build id. A module without one is told by the size of its code.
  std::string build_id() const;
  // What the note announces, or null.
  const void* follow_note(elf::NoteKind kind) const;

  // Null if it exports no such function.
  void* exported(const char* name) const;
  // The libraries that it names, and whether such a name means this one.
  const std::vector<std::string>& needed() const { return needed_; }
  bool is_called(const std::string& name) const { return soname_ == name || file_name() == name || path_ == name; }

  // Calls `visit(name, slot)` for each function that is called through the global offset table.
  void for_each_import(const std::function<void(const char*, void**)>& visit) const;
  // Its writable data, without the part that becomes read-only after loading.
  std::vector<std::span<void*>> variables() const;
  bool write_slot(void** slot, void* value) const;

 private:
  void read_dynamic_section(const ElfW(Dyn) * entries);

  std::string path_;
  uintptr_t base_;
  std::vector<ElfW(Phdr)> segments_;
  const char* strings_ = nullptr;
  const ElfW(Sym) * symbols_ = nullptr;
  const uint32_t* gnu_hash_ = nullptr;
  const uint32_t* sysv_hash_ = nullptr;
  std::span<const ElfW(Rela)> data_relocations_;
  std::span<const ElfW(Rela)> call_relocations_;
  std::string soname_;
  std::vector<std::string> needed_;
};

// The same for a module that has not been read.
const void* follow_note(uintptr_t base, std::span<const ElfW(Phdr)> segments, elf::NoteKind kind);

}  // namespace opscope::record
