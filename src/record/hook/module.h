// A loaded ELF object: its exported symbols, and the slots through which it calls other objects.
#pragma once

#include <link.h>

#include <atomic>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "os/linux/elf_file.h"

namespace opscope::record {

// Reads the tables in memory rather than calling dlopen, which is not safe while the loader runs constructors.
class Module {
 public:
  explicit Module(const dl_phdr_info& info);

  bool is(const dl_phdr_info& info) const { return info.dlpi_addr == base_ && path_ == info.dlpi_name; }
  bool loaded() const { return loaded_.load(std::memory_order_relaxed); }
  void set_loaded(bool loaded) { loaded_.store(loaded, std::memory_order_relaxed); }

  // Empty for the program itself.
  const std::string& path() const { return path_; }
  std::string_view file_name() const { return std::string_view(path_).substr(path_.rfind('/') + 1); }
  bool contains(const void* address) const;

  void* at(uint64_t file_address) const { return reinterpret_cast<void*>(base_ + file_address); }
  // False if the file has been replaced since.
  bool was_loaded_from(const elf::File& file) const;
  // The first digits of the linker's build id. A module without one is told by the size of its code.
  std::string build_id() const;
  // What the note announces, or null.
  const void* follow_note(elf::NoteKind kind) const;

  // The functions of a ggml that is linked into it, which count as its exports.
  using Functions = std::map<std::string, void*, std::less<>>;
  void set_embedded(Functions functions) { embedded_ = std::move(functions); }
  void* embedded(std::string_view name) const;

  // An export of this module alone.
  void* own_symbol(const char* name) const;
  // An export of this module or of one that it needs.
  void* symbol(const char* name) const;
  // The module whose export that is, or null.
  const Module* provider_of(const char* name) const;

  // Finds the modules that this one needs, directly or not.
  void link(const std::vector<Module*>& modules);

  // Calls `visit(name, slot)` for each function that is called through the global offset table.
  void for_each_import(const std::function<void(const char*, void**)>& visit) const;
  bool imports(std::string_view name) const;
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
  Functions embedded_;
  std::string soname_;
  std::vector<std::string> needed_;
  std::vector<const Module*> scope_;
  std::atomic<bool> loaded_ = true;
};

// The same for a module that has not been read.
const void* follow_note(uintptr_t base, std::span<const ElfW(Phdr)> segments, elf::NoteKind kind);

}  // namespace opscope::record
