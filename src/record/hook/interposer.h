// Turns a handler into replacements for a function whose signature a standard fixes: one of the C library, OpenCL or a
// driver. The functions of ggml and its runtimes need forwarder.h instead.
#pragma once

#include <utility>

#include "record/hook/slots.h"

namespace opscope::record {

// A handler's first argument: the function that it stands in for, and the module that this came from.
template <class Signature>
struct Original {
  Signature* call;
  const Module* module;
};

template <auto Handler>
class Interposer;

template <class Result, class... Arguments, Result (*Handler)(Original<Result(Arguments...)>, Arguments...)>
class Interposer<Handler> {
 public:
  static void* wrap(void* function, const Module* module) {
    static const auto kThunks = make_thunks(std::make_index_sequence<kSlots>());
    return assign_slot(slots_, kThunks, function, module);
  }

 private:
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

}  // namespace opscope::record
