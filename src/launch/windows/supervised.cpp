#include "launch/supervised.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "launch/windows/starting.h"

#include <psapi.h>

namespace opscope::launch {
namespace {

// Until Ctrl-C, the time is up or, if one is given, that process ends.
void wait_for(HANDLE process, int64_t at_most_ns) {
  const std::array handles = {ConsoleRequests::event(), process};
  const int64_t at_most_ms = std::clamp<int64_t>(at_most_ns / 1'000'000 + (at_most_ns > 0 ? 1 : 0), 0, INT32_MAX);
  WaitForMultipleObjects(process ? 2 : 1, handles.data(), FALSE, static_cast<DWORD>(at_most_ms));
}

}  // namespace

struct StopRequests::System {
  ConsoleRequests requests;
};

StopRequests::StopRequests() : system_(std::make_unique<System>()) {}

StopRequests::~StopRequests() = default;

void StopRequests::wait(int64_t at_most_ns) {
  wait_for(nullptr, at_most_ns);
  if (const int number = ConsoleRequests::take()) signal_ = number;
}

struct Supervised::System {
  Started started;
  bool was_stopped = false;
  size_t peak_resident_bytes = 0;

  // Windows still tells that once the process has ended, but Wine does not.
  void look_at_memory() {
    PROCESS_MEMORY_COUNTERS memory{};
    GetProcessMemoryInfo(started.process.get(), &memory, sizeof memory);
    peak_resident_bytes = std::max(peak_resident_bytes, memory.PeakWorkingSetSize);
  }
};

// In a group of its own, to which the console sends no Ctrl-C.
Supervised::Supervised(const Unattended& child, StopRequests& requests) : requests_(requests) {
  Start start{.command = child.command,
              .variables = child.environment,
              .inherits_variables = false,
              .creation_flags = CREATE_NEW_PROCESS_GROUP};
  if (!child.shares_streams) start.streams = {child.input_path, child.output_path, child.error_path};
  start_ns_ = now_ns();
  system_ = std::make_unique<System>(start_suspended(start));
  pid_ = system_->started.pid;
  system_->started.resume();
}

Supervised::~Supervised() { stop(); }

std::optional<Ending> Supervised::wait(int64_t at_most_ns, bool past_requests) {
  const Started& started = system_->started;
  for (const int64_t since_ns = now_ns(); !ending_;) {
    if (WaitForSingleObject(started.process.get(), 0) == WAIT_OBJECT_0) {
      const int64_t wall_ns = now_ns() - start_ns_;
      system_->look_at_memory();
      const bool was_stopped = system_->was_stopped;
      ending_ = {was_stopped ? 0 : static_cast<int>(started.exit_status()), was_stopped ? SIGTERM : 0, wall_ns,
                 static_cast<int64_t>(system_->peak_resident_bytes)};
      // What it left running would disturb the next run.
      TerminateJobObject(started.job.get(), 1);
      break;
    }
    system_->look_at_memory();
    const int64_t left_ns = at_most_ns - (now_ns() - since_ns);
    if (left_ns <= 0 || (requests_.requested() && !past_requests)) break;
    wait_for(started.process.get(), std::min(left_ns, kSecondNs / 10));
    requests_.wait(0);
  }
  return ending_;
}

// Windows has no way to ask one program of a console to end that llama.cpp listens to.
void Supervised::stop(int64_t /*grace_ns*/) {
  if (wait(0, true)) return;
  system_->was_stopped = true;
  TerminateJobObject(system_->started.job.get(), 1);
  TerminateProcess(system_->started.process.get(), 1);
  wait(kDyingNs, true);
}

}  // namespace opscope::launch
