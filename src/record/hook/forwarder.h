// Turns a handler into replacements for a function whose signature differs between versions and forks.
//
// ik_llama.cpp gives llama_state_seq_get_data a fifth argument, Ollama gives graph_compute a third, and new_sd_ctx once
// had 22. So a replacement never relies on a signature. It takes every register in which the calling convention passes
// arguments, and the words that follow on the stack, and hands all of them to the real function; what the caller did
// not set is passed on as the garbage that it is. Both result registers come back likewise. A handler declares only the
// leading pointers and integers that it reads:
//
//   int on_compute(Call<int>& call, Backend* backend) { ...; return call.proceed(); }   // for kForward
//   void on_free(const Module* module, Buffer* buffer) { ... }                          // for kWatch, which runs first
#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "record/hook/slots.h"

namespace opscope::record {

#if defined(__x86_64__)
constexpr size_t kRegisterWords = 6;
#else
constexpr size_t kRegisterWords = 8;
#endif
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

struct RawResult {
  Word word;
  double real;
};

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

template <size_t... kWords>
using RawFunction = RawResult(double, double, double, double, double, double, double, double, WordAt<kWords>...);

}  // namespace forwarding

// A call that has been intercepted.
template <class Result, size_t kStackWords = kUsualStackWords>
struct Call {
  using Words = std::array<forwarding::Word, kRegisterWords + kStackWords>;

  // Calls the real function. Any `leading` arguments take the place of the caller's first ones.
  template <class... Leading>
  __attribute__((always_inline)) Result proceed(Leading... leading) {
    invoke(std::array<forwarding::Word, sizeof...(Leading)>{forwarding::to_word(leading)...},
           std::make_index_sequence<kRegisterWords + kStackWords>());
    if constexpr (!std::is_void_v<Result>) return forwarding::from_word<Result>(result.word);
  }

  // The head of a large structure that is passed by value, right after `position` pointers or integers.
  template <class Head>
  Head structure_at([[maybe_unused]] size_t position) const {
    static_assert(sizeof(Head) <= kStackWords * sizeof(forwarding::Word));
    Head head{};
#if defined(__x86_64__)
    std::memcpy(&head, &words[kRegisterWords], sizeof head);
#else
    std::memcpy(&head, forwarding::from_word<const void*>(words[position]), sizeof head);
#endif
    return head;
  }

  template <size_t kLeading, size_t... kWords>
  __attribute__((always_inline)) void invoke(const std::array<forwarding::Word, kLeading>& leading,
                                             std::index_sequence<kWords...> /*indices*/) {
    result = reinterpret_cast<forwarding::RawFunction<kWords...>*>(function)(
        reals[0], reals[1], reals[2], reals[3], reals[4], reals[5], reals[6], reals[7],
        (kWords < kLeading ? leading[kWords] : words[kWords])...);
  }

  const Module* module;  // from which the real function comes
  void* function;
  std::array<double, 8> reals;
  Words words;
  forwarding::RawResult result;
};

namespace forwarding {

template <class... Arguments, size_t... kIndices>
__attribute__((always_inline)) inline auto call_handler(auto handler, auto&& first, const auto& words,
                                                        std::index_sequence<kIndices...> /*indices*/) {
  return handler(first, from_word<Arguments>(words[kIndices])...);
}

template <auto Handler, class Indices>
struct Around;

template <class Result, size_t kStackWords, class... Arguments,
          Result (*Handler)(Call<Result, kStackWords>&, Arguments...), size_t... kWords>
struct Around<Handler, std::index_sequence<kWords...>> {
  template <size_t kSlot>
  static RawResult thunk(double a, double b, double c, double d, double e, double f, double g, double h,
                         WordAt<kWords>... words) {
    Call<Result, kStackWords> call{slots[kSlot].module.load(std::memory_order_relaxed),
                                   slots[kSlot].function.load(std::memory_order_relaxed),
                                   {a, b, c, d, e, f, g, h},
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

// These end in tail calls, which leave the stack as it is. A debug build makes none, and so must copy it.
#ifdef NDEBUG
constexpr size_t kWatchedWords = kRegisterWords;
#else
constexpr size_t kWatchedWords = kRegisterWords + kUsualStackWords;
#endif

template <auto Handler, bool (*IsWanted)(), class Indices = std::make_index_sequence<kWatchedWords>>
struct Before;

template <class... Arguments, void (*Handler)(const Module*, Arguments...), bool (*IsWanted)(), size_t... kWords>
struct Before<Handler, IsWanted, std::index_sequence<kWords...>> {
  template <size_t kSlot>
  static RawResult thunk(double a, double b, double c, double d, double e, double f, double g, double h,
                         WordAt<kWords>... words) {
    if (IsWanted()) {
      call_handler<Arguments...>(Handler, slots[kSlot].module.load(std::memory_order_relaxed), std::array{words...},
                                 std::index_sequence_for<Arguments...>());
    }
    return reinterpret_cast<RawFunction<kWords...>*>(slots[kSlot].function.load(std::memory_order_relaxed))(
        a, b, c, d, e, f, g, h, words...);
  }

  static inline std::array<Slot, kSlots> slots{};
};

template <class Thunks, auto IsWanted, class Indices = std::make_index_sequence<kWatchedWords>>
struct Gated;

template <class Thunks, class... Arguments, bool (*IsWanted)(Arguments...), size_t... kWords>
struct Gated<Thunks, IsWanted, std::index_sequence<kWords...>> {
  template <size_t kSlot>
  static RawResult thunk(double a, double b, double c, double d, double e, double f, double g, double h,
                         WordAt<kWords>... words) {
    const bool is_wanted = [all = std::array{words...}]<size_t... kIndices>(std::index_sequence<kIndices...>) {
      return IsWanted(from_word<Arguments>(all[kIndices])...);
    }
    (std::index_sequence_for<Arguments...>());
    void* target = is_wanted ? reinterpret_cast<void*>(&Thunks::template thunk<kSlot>)
                             : slots[kSlot].function.load(std::memory_order_relaxed);
    // The other thunk takes more arguments than are named here, so the compiler must not see which one is called.
    asm("" : "+r"(target));
    return reinterpret_cast<RawFunction<kWords...>*>(target)(a, b, c, d, e, f, g, h, words...);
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
