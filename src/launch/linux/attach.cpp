#include "launch/attach.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>
#include <thread>
#include <utility>

#include "base/error.h"
#include "capture/control.h"
#include "capture/settings.h"
#include "launch/capture_file.h"
#include "launch/helper_process.h"
#include "launch/linux/borrowed_thread.h"
#include "launch/linux/memory_file.h"
#include "launch/linux/system_call_filters.h"
#include "os/linux/newer_constants.h"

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
  constexpr const char* kLibraryName = "libopscope.so";
  if (!thread.has_own_stack()) throw base::system_failure("it has no memory to spare");
  const auto function = [&](const char* name) { return find_in_c_library(pid, mappings, name); };
  const bool is_loaded = std::ranges::any_of(mappings, [&](const Mapping& it) {
    return it.file_name() == kLibraryName || it.file_name().starts_with(std::string("memfd:") + kLibraryName);
  });
  std::string path = is_loaded ? kLibraryName : find_recorder().string();
  std::optional<MemoryFile> copy;
  if (!is_loaded && !can_see(pid, path)) {
    copy.emplace(pid, thread, kLibraryName);
    std::ofstream(copy->path_outside(), std::ios::binary) << std::ifstream(path, std::ios::binary).rdbuf();
    path = copy->path_inside();
  }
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

bool has_other_files(pid_t pid) {
  std::error_code error;
  return !fs::equivalent("/proc/self/ns/mnt", proc_path(pid, "ns/mnt"), error) || !can_see(pid, "/");
}

// A container may see the capture on a read-only mount.
bool can_write_itself(pid_t pid, const std::string& path) {
  return can_see(pid, path) && access(proc_path(pid, "root" + path).c_str(), W_OK) == 0;
}

std::string relay_name(pid_t attacher) { return fmt::format("opscope-{}", attacher); }

// The first answer of `ask_attacher` is the capture's path. Where the process cannot see that file, a second question
// has the attacher take up a memory file in its place.
void start_recorder(const AttachRequest& request, const Question& ask_attacher) try {
  constexpr int kAttempts = 5;
  const std::vector<Mapping> mappings = mappings_of(request.pid);
  if (mappings.empty()) throw base::system_failure(why_forbidden(request.pid));
  if (find_in_c_library(request.pid, mappings, "dlopen") == 0) {
    throw base::system_failure(
        "it is fully static, or its C library has been replaced since it started; start it with `opscope run` instead");
  }
  check_system_call_filters(request.pid, has_other_files(request.pid));
  std::optional<BorrowedThread> thread(std::in_place, request.pid, mappings);
  const uint64_t control = load_recorder(request.pid, mappings, *thread);
  const auto ask = [&](Request what, uint64_t data, uint64_t count) {
    return check(thread->call(control, static_cast<uint64_t>(what), data, count));
  };
  const uint64_t detail = (request.steps ? capture::detail_bit::kStep : 0) |
                          (request.times_every_cpu_graph ? capture::detail_bit::kEveryCpuGraph : 0);
  const bool has_entries = ask(Request::kPrepare, 0, detail) > 0;
  try {
    for (int attempt = 1; has_entries && !patch_entries(request.pid, *thread, control); ++attempt) {
      if (attempt == kAttempts) throw base::system_failure("a thread stays in the way of a patch; try again");
      // The borrowed thread itself may be the one in the way.
      thread.reset();
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      thread.emplace(request.pid, mappings_of(request.pid));
    }
    std::string path = ask_attacher();
    std::optional<MemoryFile> stand_in;
    if (!can_write_itself(request.pid, path)) {
      path = stand_in.emplace(request.pid, *thread, relay_name(getppid())).path_inside();
      ask_attacher();
    }
    ask(Request::kStart, thread->push(path), 0);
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

// Lets that user's process append, and locks the file: its recorder goes on for as long as the file is open here.
void lend(const CaptureFile& file, uid_t user) {
  // A plain F_SETLK would be lost as soon as this process closed any other descriptor of the file.
  struct flock lock {};
  lock.l_type = F_WRLCK;
  if ((user != geteuid() && fchown(file.descriptor(), user, static_cast<gid_t>(-1)) != 0) ||
      fcntl(file.descriptor(), F_OFD_SETLK, &lock) != 0)
    throw base::system_failure("cannot hand " + file.path() + " over: " + std::strerror(errno) +
                               "; name a file on a local disk with -o");
}

// The process appends to the file by its name, as its own user.
std::string hand_over(CaptureFile& file, const AttachRequest& request) {
  file.append([&](capture::ChunkBuilder& chunk) { add_run_facts(chunk, {}, request.roofs); });
  if (file.error() != 0) throw base::system_failure("cannot write " + file.path() + ": " + std::strerror(file.error()));
  const std::string path = fs::absolute(file.path()).string();
  if (can_write_itself(request.pid, path)) lend(file, owner_of(request.pid));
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
  std::optional<CaptureRelay> relay;
  const auto answer = [&] {
    if (!file) return hand_over(file.emplace(request.output, status_of(request.pid, "Name")), request);
    relay.emplace(MemoryFile::find(request.pid, relay_name(getpid())).value_or(""), file->path());
    return std::string();
  };
  try {
    if (!is_alive(request.pid)) throw base::system_failure("there is no such process");
    if (status_of(request.pid, "State").starts_with('T'))
      throw base::system_failure("it is stopped; let it go on with `kill -CONT`");
    if (request.starts_itself) {
      answer();
    } else {
      // If its tracer died while a thread was borrowed, the program would crash.
      run_in_helper(
          "attach-helper", [&](const Question& ask) { start_recorder(request, ask); }, answer);
    }
  } catch (const std::runtime_error& error) {
    throw base::system_failure(fmt::format("cannot attach to {}: {}", request.pid, error.what()));
  }
  if (request.on_started) request.on_started(fs::absolute(file->path()).string());

  const auto end = request.duration_ns ? Clock::now() + kSettling + std::chrono::nanoseconds(*request.duration_ns)
                                       : Clock::time_point::max();
  const auto relay_error = [&] { return relay ? relay->move_new_bytes() : 0; };
  SizeLimiter limiter(request.size_limit);
  while (Clock::now() < end && has_writer(request.pid) && !signals.arrives_within(kPoll)) {
    if (relay_error() != 0 || (request.goes_on && !request.goes_on())) break;
    limiter.look_at(file->descriptor());
  }
  limiter.finish();
  const bool ended_early = !has_writer(request.pid);
  const std::string path = file->path();
  file.reset();
  if (relay) relay->unlock();
  // The recorder's thread ends once it has written the rest and taken its hooks back.
  while (has_writer(request.pid) && !signals.arrives_within(kPoll / 4)) {
  }
  // A dying process loses its threads one by one.
  if (ended_early) std::this_thread::sleep_for(kSettling);
  const int error = relay_error();
  return {path, !is_alive(request.pid),
          error == 0 ? "" : fmt::format("cannot write {} ({}), so the recording stopped", path, std::strerror(error))};
}

}  // namespace opscope::launch
