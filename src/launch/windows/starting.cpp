#include "launch/windows/starting.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <system_error>

#include "base/text.h"
#include "base/windows_command_line.h"
#include "os/conventions.h"
#include "os/windows/opening.h"
#include "os/windows/text.h"

namespace opscope::launch {
namespace {

std::atomic<int> requested_signal = 0;

BOOL on_console_request(DWORD kind) {
  // A service goes on when a user logs off.
  if (kind == CTRL_LOGOFF_EVENT) return TRUE;
  const bool is_key = kind == CTRL_C_EVENT || kind == CTRL_BREAK_EVENT;
  requested_signal.store(is_key ? SIGINT : SIGTERM);
  SetEvent(ConsoleRequests::event());
  // When its console closes, a process ends as soon as this returns. Windows waits a few seconds at most.
  if (!is_key) Sleep(INFINITE);
  return TRUE;
}

// cmd.exe and some programs cut their line by rules of their own. So they get the very text that the user typed, unless
// opscope has changed the words.
std::optional<std::string> as_typed(const std::vector<std::string>& command) {
  const std::string line = os::narrow(GetCommandLineW());
  for (size_t blank = 0; (blank = line.find_first_of(" \t", blank)) != std::string::npos; ++blank) {
    const std::string_view rest = base::trim_front(std::string_view(line).substr(blank));
    if (base::split_command_line(rest) == command) return std::string(rest);
  }
  return std::nullopt;
}

std::string command_line_of(const std::vector<std::string>& command, const std::string& program) {
  if (std::ranges::equal(std::span(command).first(command.size() - 1), os::kShellCommand))
    return base::join_command_line({command.begin(), command.end() - 1}) + " \"" + command.back() + '"';
  const std::optional<std::string> typed = as_typed(command);
  const std::string ending = base::lower_case(std::filesystem::path(program).extension().string());
  if (ending != ".bat" && ending != ".cmd") return typed.value_or(base::join_command_line(command));
  const auto cannot_be_quoted = [](const std::string& word) {
    return word.find_first_of("\"%\r\n") != std::string::npos;
  };
  if (!typed && std::ranges::any_of(command, cannot_be_quoted)) {
    throw StartError("cannot run " + command[0] +
                         ": a batch file would take a quote, a % or a line break in its arguments for a command",
                     kNotExecutable);
  }
  // cmd.exe reads the batch file's name from the line, and knows no slashes there.
  const std::string line = typed.value_or(base::join_command_line(command));
  const size_t name_end = line.starts_with('"') ? line.find('"', 1) + 1 : line.find_first_of(" \t");
  return '"' + program + '"' + line.substr(std::min(name_end, line.size()));
}

// Sorted by name, whatever the case, as Windows wants it.
std::wstring environment_block(const Start& start) {
  std::map<std::string, std::string> assignments;
  const auto add = [&](const std::string& text) {
    assignments[base::upper_case(text.substr(0, text.find('=', 1)))] = text;
  };
  if (start.inherits_variables) os::for_each_assignment(add);
  for (const auto& [name, value] : start.variables) add(std::string(name).append("=").append(value));
  std::wstring block;
  for (const auto& [name, text] : assignments) block += os::widen(text) + L'\0';
  return block + L'\0';
}

os::Handle open_stream(const std::string& path, DWORD access, DWORD creation) {
  os::Handle file = os::open_shared(path.empty() ? "NUL" : path, access, path.empty() ? OPEN_EXISTING : creation);
  if (!file) throw StartError("cannot open " + path + ": " + std::strerror(errno), kNotExecutable);
  SetHandleInformation(file.get(), HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
  return file;
}

}  // namespace

DWORD Started::exit_status() const {
  DWORD status = 0;
  GetExitCodeProcess(process.get(), &status);
  return status;
}

Started start_suspended(const Start& start) {
  const std::string program = std::filesystem::absolute(check_program(start.command.at(0))).make_preferred().string();
  std::wstring line = os::widen(command_line_of(start.command, program));
  std::wstring variables = environment_block(start);
  std::array<os::Handle, 3> files;
  STARTUPINFOW start_up{};
  start_up.cb = sizeof start_up;
  start_up.dwFlags = STARTF_USESTDHANDLES;
  if (const auto& streams = start.streams) {
    files[0] = open_stream(streams->input_path, GENERIC_READ, OPEN_EXISTING);
    files[1] = open_stream(streams->output_path, GENERIC_WRITE, CREATE_ALWAYS);
    if (streams->error_path != streams->output_path)
      files[2] = open_stream(streams->error_path, GENERIC_WRITE, CREATE_ALWAYS);
  }
  start_up.hStdInput = files[0] ? files[0].get() : GetStdHandle(STD_INPUT_HANDLE);
  start_up.hStdOutput = files[1] ? files[1].get() : GetStdHandle(STD_OUTPUT_HANDLE);
  start_up.hStdError = files[2] ? files[2].get() : files[1] ? files[1].get() : GetStdHandle(STD_ERROR_HANDLE);

  PROCESS_INFORMATION created{};
  if (!CreateProcessW(os::widen(program).c_str(), line.data(), nullptr, nullptr, TRUE,
                      start.creation_flags | CREATE_SUSPENDED | CREATE_UNICODE_ENVIRONMENT, variables.data(), nullptr,
                      &start_up, &created)) {
    const DWORD error = GetLastError();
    const std::string cause = error == ERROR_BAD_EXE_FORMAT || error == ERROR_EXE_MACHINE_TYPE_MISMATCH
                                  ? "it is no program for this machine"
                                  : std::system_category().message(static_cast<int>(error));
    throw StartError("cannot run " + start.command[0] + ": " + cause, kNotExecutable);
  }
  Started started{os::own(CreateJobObjectW(nullptr, nullptr)), os::own(created.hProcess), os::own(created.hThread),
                  created.dwProcessId};
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags =
      start.job_limits | JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_BREAKAWAY_OK;
  SetInformationJobObject(started.job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits);
  AssignProcessToJobObject(started.job.get(), started.process.get());
  return started;
}

ConsoleRequests::ConsoleRequests() { SetConsoleCtrlHandler(on_console_request, TRUE); }

ConsoleRequests::~ConsoleRequests() { SetConsoleCtrlHandler(on_console_request, FALSE); }

HANDLE ConsoleRequests::event() {
  static const HANDLE kEvent = CreateEventW(nullptr, FALSE, FALSE, nullptr);
  return kEvent;
}

int ConsoleRequests::take() { return requested_signal.exchange(0); }

}  // namespace opscope::launch
