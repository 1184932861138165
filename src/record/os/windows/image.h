// A loaded program or DLL: its exports, and the slots through which it calls other DLLs.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opscope::record {

// Reads the tables in memory rather than asking the loader, whose lock must not be taken inside the recorder's.
class Image {
 public:
  struct Place {
    const void* base;
    std::string path;  // empty for the program itself
  };
  explicit Image(const Place& place);

  bool is(const Place& place) const { return place.base == base_ && place.path == path_; }
  const void* base() const { return base_; }

  // Both are in lower case, and empty for the program itself. The second is `ggml-base` for `ggml-base.dll`, and for
  // MinGW's `libggml-base.dll`.
  std::string_view file_name() const { return file_name_; }
  std::string_view library_name() const;
  bool contains(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(base_) < bytes_;
  }
  // The linker's stamp and the image's size, by which symbol servers know a build too.
  std::string build_id() const;

  // Null if it exports no such function.
  void* exported(const char* name) const;
  // The DLLs that it names, and whether such a name means this one.
  const std::vector<std::string>& needed() const { return needed_; }
  bool is_called(const std::string& name) const { return name == file_name_; }

  // Calls `visit(name, slot)` for each function in its table of imports.
  void for_each_import(const std::function<void(const char*, void**)>& visit) const;
  // Its writable data.
  std::vector<std::span<void*>> variables() const;
  bool write_slot(void** slot, void* value) const;

 private:
  const void* base_;
  size_t bytes_;
  std::string path_;
  std::string file_name_;
  std::vector<std::string> needed_;
};

}  // namespace opscope::record
