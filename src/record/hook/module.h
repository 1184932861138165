// A loaded ELF object: its exported symbols, and the slots through which it calls other objects.
#pragma once

#include <link.h>

#include <atomic>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opscope::record {

// Reads the tables in memory rather than calling dlopen, which is not safe while the loader runs constructors.
class Module {
 public:
  explicit Module(const dl_phdr_info& info);

  bool is(const dl_phdr_info& info) const { return info.dlpi_addr == base_ && path_ == info.dlpi_name; }
  bool loaded() const { return loaded_.load(std::memory_order_relaxed); }
  void set_loaded(bool loaded) { loaded_.store(loaded, std::memory_order_relaxed); }

  std::string_view file_name() const { return std::string_view(path_).substr(path_.rfind('/') + 1); }
  bool contains(const void* address) const;

  // An export of this module alone.
  void* own_symbol(const char* name) const;
  // An export of this module or of one that it needs.
  void* symbol(const char* name) const;

  // Finds the modules that this one needs, directly or not.
  void link(const std::vector<Module*>& modules);

  // Calls `visit(name, slot)` for each function that is called through the global offset table.
  void for_each_import(const std::function<void(const char*, void**)>& visit) const;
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
  std::vector<const Module*> scope_;
  std::atomic<bool> loaded_ = true;
};

}  // namespace opscope::record
