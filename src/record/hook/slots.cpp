#include "record/hook/slots.h"

namespace opscope::record {

void* assign_slot(std::array<Slot, kSlots>& slots, const std::array<void*, kSlots>& replacements, void* function,
                  const Module* module) {
  for (size_t i = 0; i < kSlots; ++i) {
    if (function == replacements[i]) return module ? function : slots[i].function.load(std::memory_order_acquire);
    const Module* owner = slots[i].module.load(std::memory_order_acquire);
    if (owner == module && slots[i].function.load(std::memory_order_acquire) == function) return replacements[i];
  }
  for (size_t i = 0; module && i < kSlots; ++i) {
    // ggml opens and closes every variant of its CPU backend to choose one, so slots must be reused.
    const Module* owner = slots[i].module.load(std::memory_order_acquire);
    if ((owner && owner->loaded()) || !slots[i].module.compare_exchange_strong(owner, module)) continue;
    slots[i].function.store(function, std::memory_order_release);
    return replacements[i];
  }
  return function;
}

}  // namespace opscope::record
