// What `opscope attach` asks of the recorder that it has loaded into a process. It calls the one function below on
// one of that process's threads, through ptrace, so only who may debug the process can do so. The Python package
// calls it too, and repeats these numbers.
#pragma once

#include <cstdint>

namespace opscope::capture {

// int64_t opscope_control(Request request, const void* data, uint64_t count)
constexpr const char* kControlFunction = "opscope_control";

enum class Request : uint8_t {
  kPrepare = 1,       // `count` has `detail_bit`s; returns how many entries are to be patched, or a Refusal
  kPatchEntries = 2,  // `data` has the addresses at which all other threads are stopped; returns 0 if one is in the way
  kStart = 3,         // `data` is the capture's path; records for as long as that file is locked
  kWithdraw = 4,      // in place of starting
  kReinstall =
      5,  // after kWithdraw, in a process under `run`: a benchmark switches the hooks off and on with these two
  // For a process that records itself, as through Python:
  kIsRecording = 6,    // has the writer look at the lock now; returns whether work is being recorded
  kHookedVersion = 7,  // `data` is a function's name, and `count` its address; returns the address to call instead
};

namespace detail_bit {
constexpr uint64_t kStep = 1;
constexpr uint64_t kEveryCpuGraph = 2;
constexpr uint64_t kLaterModules = 4;  // works only if the recorder was loaded with RTLD_GLOBAL
}  // namespace detail_bit

enum class Refusal : int8_t { kUnknownRequest = -1, kBusy = -2, kNothingToRecord = -3, kNoResources = -4 };

}  // namespace opscope::capture
