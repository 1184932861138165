// Which copy of a function each of a handler's replacements stands in for. A process may hold several copies.
#pragma once

#include <array>
#include <atomic>

#include "record/hook/module.h"

namespace opscope::record {

// Returns the replacement for `function`. That is `function` itself if it is one already, or if no slot is left.
// With no module, it returns what the replacement `function` stands in for.
using Wrapper = void* (*)(void* function, const Module* module);

constexpr size_t kSlots = 12;

struct Slot {
  std::atomic<void*> function;
  std::atomic<const Module*> module;
};

// Does a Wrapper's work, given the replacement that reads each slot.
void* assign_slot(std::array<Slot, kSlots>& slots, const std::array<void*, kSlots>& replacements, void* function,
                  const Module* module);

// Replaces an entry of a table of functions, unless it is null.
inline void wrap_entry(void*& entry, Wrapper wrap, const Module* module) {
  void* function = std::atomic_ref(entry).load(std::memory_order_acquire);
  void* replacement = function ? wrap(function, module) : nullptr;
  if (replacement != function) std::atomic_ref(entry).store(replacement, std::memory_order_release);
}

}  // namespace opscope::record
