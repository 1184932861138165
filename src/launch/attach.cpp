#include "launch/attach.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>
#include <thread>
#include <utility>

#include "base/error.h"
#include "capture/control.h"
#include "capture/settings.h"
#include "launch/borrowed_thread.h"
#include "launch/capture_file.h"
#include "launch/helper_process.h"
#include "launch/system_call_filters.h"

namespace opscope::launch {
namespace {

namespace fs = std::filesystem;
using capture::Refusal;
using capture::Request;
using Clock = std::chrono::steady_clock;

// These end the recording, and not this process.
class HeldSignals {
 public:
  HeldSignals() {
    sigemptyset(&held_);
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGPIPE}) sigaddset(&held_, number);
    sigprocmask(SIG_BLOCK, &held_, &previous_);
  }
  ~HeldSignals() {
    while (arrives_within({})) {
    }
    sigprocmask(SIG_SETMASK, &previous_, nullptr);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;

  bool arrives_within(std::chrono::nanoseconds time) const {
    const timespec wait{0, time.count()};
    return sigtimedwait(&held_, nullptr, &wait) > 0;
  }

 private:
  sigset_t held_{};
  sigset_t previous_{};
};

uid_t owner_of(pid_t pid) { return static_cast<uid_t>(std::strtoul(status_of(pid, "Uid").c_str(), nullptr, 10)); }

std::string why_forbidden(pid_t pid) {
  if (const std::string tracer = status_of(pid, "TracerPid"); !tracer.empty() && tracer != "0")
    return "process " + tracer + " is tracing it already; detach that debugger first";
  if (geteuid() != 0 && owner_of(pid) != geteuid()) return "it belongs to another user; use sudo";
  const std::string setting = explain_ptrace_scope(ptrace_scope(), geteuid() == 0);
  return setting.empty() ? "ptrace is not permitted; a container needs --cap-add=SYS_PTRACE" : setting;
}

int64_t check(uint64_t result) {
  if (static_cast<int64_t>(result) >= 0) return static_cast<int64_t>(result);
  switch (static_cast<Refusal>(result)) {
    case Refusal::kBusy:
      throw base::system_failure("it is being recorded already; `opscope top FILE` follows that capture");
    case Refusal::kNothingToRecord:
      throw base::system_failure(
          "it has not loaded ggml, or its ggml is static and stripped; `opscope doctor -- PROGRAM` says which. For "
          "Ollama, name the process `ollama runner`, which exists while a model is loaded");
    case Refusal::kNoResources: throw base::system_failure("it has no memory or thread to spare");
    default: throw base::system_failure("it has loaded the recorder of another version of opscope");
  }
}

// Returns the address of its control function. One that is there already is used again.
uint64_t load_recorder(pid_t pid, const std::vector<Mapping>& mappings, BorrowedThread& thread) {
  if (!thread.has_own_stack()) throw base::system_failure("it has no memory to spare");
  const auto function = [&](const char* name) { return find_in_c_library(pid, mappings, name); };
  const auto loaded = std::ranges::find(mappings, "libopscope.so", &Mapping::file_name);
  const std::string path = loaded == mappings.end() ? find_recorder().string() : loaded->path;
  const uint64_t handle = thread.call(function("dlopen"), thread.push(path), RTLD_NOW | RTLD_LOCAL);
  const uint64_t control = handle ? thread.call(function("dlsym"), handle, thread.push(capture::kControlFunction)) : 0;
  if (control == 0)
    throw base::system_failure("it cannot load the recorder: " + thread.read_text(thread.call(function("dlerror"))));
  return control;
}

// No thread may be among the bytes that are replaced.
bool patch_entries(pid_t pid, BorrowedThread& thread, uint64_t control) {
  std::set<pid_t> seen = {thread.id()};
  std::vector<std::unique_ptr<StoppedThread>> stopped;
  std::vector<uint64_t> addresses = {thread.program_counter()};
  for (size_t before = 0; std::exchange(before, seen.size()) != seen.size();) {
    for (const pid_t id : threads_of(pid)) {
      if (!seen.insert(id).second || !stopped.emplace_back(StoppedThread::stop(id))) continue;
      addresses.push_back(stopped.back()->registers.program_counter());
    }
  }
  const uint64_t list = thread.push(std::as_bytes(std::span(addresses)));
  return check(thread.call(control, static_cast<uint64_t>(Request::kPatchEntries), list, addresses.size())) != 0;
}

void start_recorder(const AttachRequest& request, const std::function<std::string()>& create_capture) try {
  constexpr int kAttempts = 5;
  const std::vector<Mapping> mappings = mappings_of(request.pid);
  if (mappings.empty()) throw base::system_failure(why_forbidden(request.pid));
  if (find_in_c_library(request.pid, mappings, "dlopen") == 0) {
    throw base::system_failure(
        "it is fully static, or its C library has been replaced since it started; start it with `opscope run` instead");
  }
  check_system_call_filters(request.pid);
  std::optional<BorrowedThread> thread(std::in_place, request.pid, mappings);
  const uint64_t control = load_recorder(request.pid, mappings, *thread);
  const auto ask = [&](Request what, uint64_t data, uint64_t count) {
    return check(thread->call(control, static_cast<uint64_t>(what), data, count));
  };
  const bool has_entries = ask(Request::kPrepare, 0, request.steps) > 0;
  try {
    for (int attempt = 1; has_entries && !patch_entries(request.pid, *thread, control); ++attempt) {
      if (attempt == kAttempts) throw base::system_failure("a thread stays in the way of a patch; try again");
      // The borrowed thread itself may be the one in the way.
      thread.reset();
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      thread.emplace(request.pid, mappings_of(request.pid));
    }
    ask(Request::kStart, thread->push(create_capture()), 0);
  } catch (const std::exception&) {
    if (thread) ask(Request::kWithdraw, 0, 0);
    throw;
  }
} catch (const std::system_error& error) {
  throw base::system_failure(error.code() == std::errc::operation_not_permitted ? why_forbidden(request.pid)
                                                                                : error.what());
}

// A process that is ending gives up its memory first, and then lingers until its parent has asked how it ended.
bool is_alive(pid_t pid) {
  return std::ranges::any_of(threads_of(pid), [](pid_t thread) { return !status_of(thread, "VmSize").empty(); });
}

bool has_writer(pid_t pid) {
  return std::ranges::any_of(threads_of(pid), [](pid_t thread) { return status_of(thread, "Name") == "opscope"; });
}

// The process appends to the file by its name, as its own user.
std::string hand_over(CaptureFile& file, const AttachRequest& request) {
  file.append([&](capture::ChunkBuilder& chunk) { add_run_facts(chunk, {}, request.roofs); });
  if (file.error() != 0) throw base::system_failure("cannot write " + file.path() + ": " + std::strerror(file.error()));
  const std::string path = fs::absolute(file.path()).string();
  std::error_code error;
  if (!fs::equivalent(path, proc_path(request.pid, "root" + path), error))
    throw base::system_failure("it cannot see " + path +
                               "; run opscope in its container, or name a shared folder with -o");
  file.lend_to(owner_of(request.pid));
  return path;
}

}  // namespace

std::optional<std::string> capture_of(pid_t pid) {
  std::vector<pid_t> candidates = {pid};
  if (status_of(pid, "Name") == "opscope") {
    std::ifstream children(proc_path(pid, fmt::format("task/{}/children", pid)));
    for (pid_t child = 0; children >> child;) candidates.push_back(child);
  }
  const std::string prefix = std::string(capture::kOutputVariable) + "=";
  for (const pid_t candidate : candidates) {
    std::ifstream variables(proc_path(candidate, "environ"));
    for (std::string variable; std::getline(variables, variable, '\0');) {
      if (!variable.starts_with(prefix)) continue;
      // Through /proc, a relative name and a container's own root resolve as they do for the process.
      const std::string path = variable.substr(prefix.size());
      const std::string seen = proc_path(candidate, path.starts_with('/') ? "root" + path : "cwd/" + path);
      std::error_code error;
      if (fs::is_regular_file(seen, error)) return fs::equivalent(seen, path, error) ? path : seen;
    }
  }
  return std::nullopt;
}

std::vector<std::string> files_in_use_by(pid_t pid) {
  std::vector<std::string> files;
  std::ifstream command(proc_path(pid, "cmdline"));
  for (std::string word; std::getline(command, word, '\0');)
    files.push_back(fs::path(proc_path(pid, "cwd")) / word.substr(word.starts_with('-') ? word.find('=') + 1 : 0));
  for (const Mapping& mapping : mappings_of(pid)) files.push_back(mapping.path);
  return files;
}

Attached attach(const AttachRequest& request) {
  constexpr auto kSettling = std::chrono::milliseconds(100);  // before the recorder begins
  constexpr auto kPoll = std::chrono::milliseconds(20);
  const HeldSignals signals;
  std::optional<CaptureFile> file;
  try {
    if (!is_alive(request.pid)) throw base::system_failure("there is no such process");
    if (status_of(request.pid, "State").starts_with('T'))
      throw base::system_failure("it is stopped; let it go on with `kill -CONT`");
    // If its tracer died while a thread was borrowed, the program would crash.
    run_in_helper(
        "attach-helper", [&](const auto& create_capture) { start_recorder(request, create_capture); },
        [&] { return hand_over(file.emplace(request.output, status_of(request.pid, "Name")), request); });
  } catch (const std::runtime_error& error) {
    throw base::system_failure(fmt::format("cannot attach to {}: {}", request.pid, error.what()));
  }
  if (request.on_started) request.on_started(fs::absolute(file->path()).string());

  const auto end = request.duration_ns ? Clock::now() + kSettling + std::chrono::nanoseconds(*request.duration_ns)
                                       : Clock::time_point::max();
  while (Clock::now() < end && has_writer(request.pid) && !signals.arrives_within(kPoll)) {
    if (request.goes_on && !request.goes_on()) break;
  }
  const bool ended_early = !has_writer(request.pid);
  const std::string path = file->path();
  file.reset();
  // The recorder's thread ends once it has written the rest and taken its hooks back.
  while (has_writer(request.pid) && !signals.arrives_within(kPoll / 4)) {
  }
  // A dying process loses its threads one by one.
  if (ended_early) std::this_thread::sleep_for(kSettling);
  return {path, !is_alive(request.pid)};
}

}  // namespace opscope::launch
