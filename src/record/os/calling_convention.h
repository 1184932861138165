// How this system passes a function's arguments and result, for hook/forwarder.h.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opscope::record {

#if defined(_WIN32)

// Each of the first four arguments has an integer register and a vector register, and uses one of them. Only
// __vectorcall lets a function name all eight: it puts a trailing structure of reals into the vector registers that are
// left. In all else that matters here, it is the usual convention.
#define OPSCOPE_RAW_CALL __vectorcall
constexpr size_t kRegisterWords = 4;
struct RealRegisters {
  double first, second, third, fourth;
};
constexpr size_t kRealArguments = 1;
constexpr bool kCopiesStructuresToStack = false;
constexpr bool kMakesTailCalls = false;

// No function can return in two registers here, and none that is hooked returns a real.
struct RawResult {
  uintptr_t word;
};

#else

#define OPSCOPE_RAW_CALL
#if defined(__x86_64__)
constexpr size_t kRegisterWords = 6;
constexpr bool kCopiesStructuresToStack = true;
#else
constexpr size_t kRegisterWords = 8;
constexpr bool kCopiesStructuresToStack = false;
#endif
#if defined(NDEBUG)
constexpr bool kMakesTailCalls = true;
#else
constexpr bool kMakesTailCalls = false;
#endif
using RealRegisters = double;
constexpr size_t kRealArguments = 8;

struct RawResult {
  uintptr_t word;
  double real;
};

#endif

}  // namespace opscope::record
