// Turns a handler into replacements for a function, one for each copy of that function in the process.
#pragma once

#include <array>
#include <atomic>
#include <utility>

#include "record/hook/module.h"

namespace opscope::record {

// A handler's first argument: the function that it stands in for, and the module that this came from.
template <class Signature>
struct Original {
  Signature* call;
  const Module* module;
};

// Returns the replacement for `function`. That is `function` itself if it is one already, or if no slot is left.
// With no module, it returns what the replacement `function` stands in for.
using Wrapper = void* (*)(void* function, const Module* module);

template <auto Handler>
class Interposer;

template <class Result, class... Arguments, Result (*Handler)(Original<Result(Arguments...)>, Arguments...)>
class Interposer<Handler> {
 public:
  static void* wrap(void* function, const Module* module) {
    static const auto kThunks = make_thunks(std::make_index_sequence<kSlots>());
    for (size_t i = 0; i < kSlots; ++i) {
      if (function == kThunks[i]) return module ? function : slots_[i].function.load(std::memory_order_acquire);
      const Module* owner = slots_[i].module.load(std::memory_order_acquire);
      if (owner == module && slots_[i].function.load(std::memory_order_acquire) == function) return kThunks[i];
    }
    for (size_t i = 0; module && i < kSlots; ++i) {
      // ggml opens and closes every variant of its CPU backend to choose one, so slots must be reused.
      const Module* owner = slots_[i].module.load(std::memory_order_acquire);
      if ((owner && owner->loaded()) || !slots_[i].module.compare_exchange_strong(owner, module)) continue;
      slots_[i].function.store(function, std::memory_order_release);
      return kThunks[i];
    }
    return function;
  }

 private:
  static constexpr size_t kSlots = 12;

  struct Slot {
    std::atomic<void*> function;
    std::atomic<const Module*> module;
  };

  template <size_t Index>
  static Result thunk(Arguments... arguments) {
    const Slot& slot = slots_[Index];
    return Handler({reinterpret_cast<Result (*)(Arguments...)>(slot.function.load(std::memory_order_relaxed)),
                    slot.module.load(std::memory_order_relaxed)},
                   arguments...);
  }

  template <size_t... Indices>
  static std::array<void*, kSlots> make_thunks(std::index_sequence<Indices...> /*indices*/) {
    return {reinterpret_cast<void*>(&thunk<Indices>)...};
  }

  static inline std::array<Slot, kSlots> slots_{};
};

template <auto Handler>
constexpr Wrapper kWrap = &Interposer<Handler>::wrap;

// Replaces an entry of a table of functions, unless it is null.
inline void wrap_entry(void*& entry, Wrapper wrap, const Module* module) {
  void* function = std::atomic_ref(entry).load(std::memory_order_acquire);
  void* replacement = function ? wrap(function, module) : nullptr;
  if (replacement != function) std::atomic_ref(entry).store(replacement, std::memory_order_release);
}

}  // namespace opscope::record
