// A loaded program or library, and the functions that it and those that it needs define.
#pragma once

#include <atomic>
#include <map>

#include "record/os/image.h"

namespace opscope::record {

class Module : public Image {
 public:
  using Image::Image;

  bool loaded() const { return loaded_.load(std::memory_order_relaxed); }
  void set_loaded(bool loaded) { loaded_.store(loaded, std::memory_order_relaxed); }

  // Its own functions that it calls through no table, and that are therefore hooked at their entries. They count as
  // its exports.
  using Functions = std::map<std::string, void*, std::less<>>;
  void set_embedded(Functions functions) { embedded_ = std::move(functions); }
  bool has_embedded() const { return !embedded_.empty(); }
  void* embedded(std::string_view name) const;

  // An export of this module alone.
  void* own_symbol(const char* name) const;
  // An export of this module or of one that it needs.
  void* symbol(const char* name) const;
  // The module whose export that is, or null.
  const Module* provider_of(const char* name) const;
  bool imports(std::string_view name) const;

  // Finds the modules that this one needs, directly or not.
  void link(const std::vector<Module*>& modules);

 private:
  Functions embedded_;
  std::vector<const Module*> scope_;
  std::atomic<bool> loaded_ = true;
};

}  // namespace opscope::record
