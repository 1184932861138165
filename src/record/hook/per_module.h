// A value that is worked out once for each module, and then found without a lock.
#pragma once

#include <array>
#include <atomic>
#include <new>
#include <type_traits>

#include "record/hook/module.h"

namespace opscope::record {

// Constructs T from the module on first use. Null if there is no room. Racing threads may each construct one.
template <class T>
const T* per_module(const Module* module) {
  struct Entry {
    const Module* module;
    T value;
  };
  static std::array<std::atomic<const Entry*>, 64> entries{};
  const Entry* mine = nullptr;
  for (auto& slot : entries) {
    const Entry* entry = slot.load(std::memory_order_acquire);
    if (!entry) {
      if (!mine) mine = new (std::nothrow) Entry{module, T(*module)};
      if (!mine) return nullptr;
      if (slot.compare_exchange_strong(entry, mine)) return &mine->value;
    }
    if (entry->module == module) {
      delete mine;
      return &entry->value;
    }
  }
  delete mine;
  return nullptr;
}

// A function that is looked up by name in a module and in those that it needs.
template <class Signature>
class Import;

template <class Result, class... Arguments>
class Import<Result(Arguments...)> {
 public:
  Import(const Module& module, const char* name)
      : function_(reinterpret_cast<Result (*)(Arguments...)>(module.symbol(name))) {}

  explicit operator bool() const { return function_ != nullptr; }
  // A text is never null. Ollama's ggml, for one, has no version.
  Result operator()(Arguments... arguments) const {
    if constexpr (std::is_same_v<Result, const char*>) {
      const char* text = function_(arguments...);
      return text ? text : "";
    } else {
      return function_(arguments...);
    }
  }

 private:
  Result (*function_)(Arguments...);
};

}  // namespace opscope::record
