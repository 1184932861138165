// Turns a handler into replacements for a function whose signature differs between versions and forks.
//
// ik_llama.cpp gives llama_state_seq_get_data a fifth argument, Ollama gives graph_compute a third, and new_sd_ctx once
// had 22. So a replacement never relies on a signature. It takes every register in which the calling convention passes
// arguments, and the words that follow on the stack, and hands all of them to the real function; what the caller did
// not set is passed on as the garbage that it is. The result registers come back likewise. A handler declares only the
// leading pointers and integers that it reads:
//
//   int on_compute(Call<int>& call, Backend* backend) { ...; return call.proceed(); }   // for kForward
//   void on_free(const Module* module, Buffer* buffer) { ... }                          // for kWatch, which runs first
#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "record/hook/slots.h"
#include "record/os/calling_convention.h"

namespace opscope::record {

// Few, since reading far beyond a caller's frame could leave a small stack.
constexpr size_t kUsualStackWords = 16;
// For functions that every thread calls after each op.
constexpr size_t kFewStackWords = 4;
// For functions that take a structure of parameters by value, or once took all of its fields.
constexpr size_t kManyStackWords = 48;

namespace forwarding {

using Word = uintptr_t;
template <size_t>
using WordAt = Word;
template <size_t>
using RealAt = RealRegisters;
using RealIndices = std::make_index_sequence<kRealArguments>;

template <class Value>
Value from_word(Word word) {
  if constexpr (std::is_pointer_v<Value>) {
    return reinterpret_cast<Value>(word);
  } else if constexpr (std::is_same_v<Value, bool>) {
    return static_cast<uint8_t>(word) != 0;
  } else {
    return static_cast<Value>(word);
  }
}

template <class Value>
Word to_word(Value value) {
  if constexpr (std::is_pointer_v<Value>) {
    return reinterpret_cast<Word>(value);
  } else {
    return static_cast<Word>(value);
  }
}

template <class... Arguments>
__attribute__((always_inline)) inline RawResult call_raw(void* function, Arguments... arguments) {
  return reinterpret_cast<RawResult(OPSCOPE_RAW_CALL*)(Arguments...)>(function)(arguments...);
}

}  // namespace forwarding

// A call that has been intercepted.
template <class Result, size_t kStackWords = kUsualStackWords>
struct Call {
  using Words = std::array<forwarding::Word, kRegisterWords + kStackWords>;

  // Calls the real function. Any `leading` arguments take the place of the caller's first ones.
  template <class... Leading>
  __attribute__((always_inline)) Result proceed(Leading... leading) {
    invoke(std::array<forwarding::Word, sizeof...(Leading)>{forwarding::to_word(leading)...},
           std::make_index_sequence<kRegisterWords + kStackWords>(), forwarding::RealIndices());
    if constexpr (!std::is_void_v<Result>) return forwarding::from_word<Result>(result.word);
  }

  // The head of a large structure that is passed by value, right after `position` pointers or integers.
  template <class Head>
  Head structure_at(size_t position) const {
    static_assert(sizeof(Head) <= kStackWords * sizeof(forwarding::Word));
    Head head{};
    std::memcpy(&head,
                kCopiesStructuresToStack ? &words[kRegisterWords] : forwarding::from_word<const void*>(words[position]),
                sizeof head);
    return head;
  }

  template <size_t kLeading, size_t... kWords, size_t... kReals>
  __attribute__((always_inline)) void invoke(const std::array<forwarding::Word, kLeading>& leading,
                                             std::index_sequence<kWords...> /*words*/,
                                             std::index_sequence<kReals...> /*reals*/) {
    result = forwarding::call_raw(function, (kWords < kLeading ? leading[kWords] : words[kWords])..., reals[kReals]...);
  }

  const Module* module;  // from which the real function comes
  void* function;
  std::array<RealRegisters, kRealArguments> reals;
  Words words;
  RawResult result;
};

namespace forwarding {

template <class... Arguments, size_t... kIndices>
__attribute__((always_inline)) inline auto call_handler(auto handler, auto&& first, const auto& words,
                                                        std::index_sequence<kIndices...> /*indices*/) {
  return handler(first, from_word<Arguments>(words[kIndices])...);
}

template <auto Handler, class Indices, class Reals = RealIndices>
struct Around;

template <class Result, size_t kStackWords, class... Arguments,
          Result (*Handler)(Call<Result, kStackWords>&, Arguments...), size_t... kWords, size_t... kReals>
struct Around<Handler, std::index_sequence<kWords...>, std::index_sequence<kReals...>> {
  template <size_t kSlot>
  static RawResult OPSCOPE_RAW_CALL thunk(WordAt<kWords>... words, RealAt<kReals>... reals) {
    Call<Result, kStackWords> call{slots[kSlot].module.load(std::memory_order_relaxed),
                                   slots[kSlot].function.load(std::memory_order_relaxed),
                                   {reals...},
                                   {words...},
                                   {}};
    constexpr auto kIndices = std::index_sequence_for<Arguments...>();
    if constexpr (std::is_void_v<Result>) {
      call_handler<Arguments...>(Handler, call, call.words, kIndices);
    } else {
      const Result result = call_handler<Arguments...>(Handler, call, call.words, kIndices);
      // The real result may be wider than the handler knows.
      if (result != from_word<Result>(call.result.word)) call.result.word = to_word(result);
    }
    return call.result;
  }

  static inline std::array<Slot, kSlots> slots{};
};

template <class Result, size_t kStackWords, class... Arguments>
constexpr size_t words_of(Result (* /*handler*/)(Call<Result, kStackWords>&, Arguments...)) {
  return kRegisterWords + kStackWords;
}

// These end in tail calls, which leave the stack as it is. Where none is certain, they must be able to copy it.
constexpr size_t kWatchedWords = kRegisterWords + (kMakesTailCalls ? 0 : kUsualStackWords);

template <auto Handler, bool (*IsWanted)(), class Indices = std::make_index_sequence<kWatchedWords>,
          class Reals = RealIndices>
struct Before;

template <class... Arguments, void (*Handler)(const Module*, Arguments...), bool (*IsWanted)(), size_t... kWords,
          size_t... kReals>
struct Before<Handler, IsWanted, std::index_sequence<kWords...>, std::index_sequence<kReals...>> {
  template <size_t kSlot>
  static RawResult OPSCOPE_RAW_CALL thunk(WordAt<kWords>... words, RealAt<kReals>... reals) {
    if (IsWanted()) {
      call_handler<Arguments...>(Handler, slots[kSlot].module.load(std::memory_order_relaxed), std::array{words...},
                                 std::index_sequence_for<Arguments...>());
    }
    return call_raw(slots[kSlot].function.load(std::memory_order_relaxed), words..., reals...);
  }

  static inline std::array<Slot, kSlots> slots{};
};

template <class Thunks, auto IsWanted, class Indices = std::make_index_sequence<kWatchedWords>,
          class Reals = RealIndices>
struct Gated;

template <class Thunks, class... Arguments, bool (*IsWanted)(Arguments...), size_t... kWords, size_t... kReals>
struct Gated<Thunks, IsWanted, std::index_sequence<kWords...>, std::index_sequence<kReals...>> {
  template <size_t kSlot>
  static RawResult OPSCOPE_RAW_CALL thunk(WordAt<kWords>... words, RealAt<kReals>... reals) {
    const bool is_wanted = [all = std::array{words...}]<size_t... kIndices>(std::index_sequence<kIndices...>) {
      return IsWanted(from_word<Arguments>(all[kIndices])...);
    }
    (std::index_sequence_for<Arguments...>());
    void* target = is_wanted ? reinterpret_cast<void*>(&Thunks::template thunk<kSlot>)
                             : slots[kSlot].function.load(std::memory_order_relaxed);
    // The other thunk takes more arguments than are named here, so the compiler must not see which one is called.
    asm("" : "+r"(target));
    return call_raw(target, words..., reals...);
  }

  static constexpr auto& slots = Thunks::slots;
};

template <auto Handler>
using AroundAll = Around<Handler, std::make_index_sequence<words_of(Handler)>>;

inline bool always() { return true; }

template <class Thunks>
void* wrap(void* function, const Module* module) {
  static const auto kThunks = []<size_t... kIndices>(std::index_sequence<kIndices...> /*indices*/) {
    return std::array{reinterpret_cast<void*>(&Thunks::template thunk<kIndices>)...};
  }
  (std::make_index_sequence<kSlots>());
  return assign_slot(Thunks::slots, kThunks, function, module);
}

}  // namespace forwarding

template <auto Handler>
constexpr Wrapper kForward = forwarding::wrap<forwarding::AroundAll<Handler>>;

// `IsWanted` takes any of the leading arguments. Where it returns false, the call costs only a jump more.
template <auto Handler, auto IsWanted>
constexpr Wrapper kForwardIf = forwarding::wrap<forwarding::Gated<forwarding::AroundAll<Handler>, IsWanted>>;

// The handler runs only while `IsWanted()`.
template <auto Handler, bool (*IsWanted)() = forwarding::always>
constexpr Wrapper kWatch = forwarding::wrap<forwarding::Before<Handler, IsWanted>>;

}  // namespace opscope::record
