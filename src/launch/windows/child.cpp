#include "launch/child.h"

#include <cstdio>
#include <filesystem>

#include "base/text.h"
#include "base/whole_file.h"
#include "launch/windows/starting.h"
#include "os/files.h"
#include "os/windows/text.h"

namespace opscope::launch {

// As cmd.exe does: with the usual endings, in the current folder and then on the PATH.
std::string check_program(const std::string& name) {
  const bool has_folder = base::file_name_of(name) != name;
  std::vector<std::string> folders;
  if (has_folder || NeedCurrentDirectoryForExePathW(os::widen(name).c_str())) folders.emplace_back();
  for (std::string& folder : base::split(has_folder ? "" : os::variable_or_empty("PATH"), ';')) {
    std::erase(folder, '"');
    if (!folder.empty()) folders.push_back(folder);
  }
  for (const std::string& folder : folders) {
    for (const char* ending : {"", ".com", ".exe", ".bat", ".cmd"}) {
      std::string path = (std::filesystem::path(folder) / (name + ending)).string();
      if (!os::is_executable_file(path)) continue;
      // An alias from the Store cannot be read, and runs all the same.
      const std::string start = base::read_start_of_file(path, 2);
      if (base::lower_case(path).ends_with(".exe") && !start.empty() && start != "MZ")
        throw StartError("cannot run " + name + ": it is no program for Windows", kNotExecutable);
      return path;
    }
  }
  if (std::error_code missing; std::filesystem::exists(name, missing)) {
    const std::string hint = name.ends_with(".ps1") ? "; write `powershell -File " + name + "`" : "";
    throw StartError("cannot run " + name + ": it is no .exe or batch file" + hint, kNotExecutable);
  }
  const char* hint = name.find('=') != std::string::npos ? "; set variables before `opscope`" : "";
  throw StartError(
      "cannot run " + name + (has_folder ? ": there is no such program" : ": it is not on the PATH") + hint, kNotFound);
}

// The child shares the console, so Ctrl-C reaches it by itself. If this process is killed, so is the child, but not
// those that it has started: that is what would have happened to the child alone.
capture::RunEnd run_to_end(const Child& child, const Attendance& attendance) {
  constexpr DWORD kPeriodMs = 1000;
  Start start{
      .command = child.command, .variables = child.variables, .job_limits = JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK};
  if (!child.log_path.empty()) start.streams = {"", child.log_path, child.log_path};
  const ConsoleRequests requests;
  const Started started = start_suspended(start);
  if (attendance.before_start) attendance.before_start({started.process.get(), started.thread.get(), started.pid, 0});
  started.resume();
  while (WaitForSingleObject(started.process.get(), kPeriodMs) == WAIT_TIMEOUT) {
    if (attendance.now_and_then) attendance.now_and_then();
  }
  return {static_cast<int32_t>(started.exit_status()), 0, ConsoleRequests::take()};
}

capture::RunEnd run_to_end(const Child& child) { return run_to_end(child, {}); }

void exit_like(const capture::RunEnd& end) {
  std::fflush(nullptr);
  ExitProcess(static_cast<UINT>(end.killed_by != 0 ? 128 + end.killed_by : end.status));
}

}  // namespace opscope::launch
