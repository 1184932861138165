#include "os/process.h"

#include <fcntl.h>
#include <io.h>

#include <csignal>
#include <cstdlib>

#include "base/text.h"
#include "os/descriptors.h"
#include "os/windows/opening.h"
#include "os/windows/text.h"

namespace opscope::os {

// The manifest has already made UTF-8 the encoding of arguments, variables and paths.
void prepare_process() {
  for (std::FILE* stream : {stdin, stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
}

uint32_t process_id() { return GetCurrentProcessId(); }

// Windows does not tell names apart by their case.
std::map<std::string, std::string> environment() {
  std::map<std::string, std::string> variables;
  for_each_assignment([&](const std::string& text) {
    const size_t equals = text.find('=');
    if (equals != 0 && equals != std::string::npos)
      variables.emplace(base::upper_case(text.substr(0, equals)), text.substr(equals + 1));
  });
  return variables;
}

// The C library's copy cannot hold an empty value, which the process's own can.
void set_variable(const std::string& name, const std::string& value) {
  _wputenv_s(widen(name).c_str(), widen(value).c_str());
  SetEnvironmentVariableW(widen(name).c_str(), widen(value).c_str());
}

void unset_variable(const std::string& name) {
  _wputenv_s(widen(name).c_str(), L"");
  SetEnvironmentVariableW(widen(name).c_str(), nullptr);
}

// Nothing that opscope does here depends on that.
bool is_superuser() { return false; }

std::string own_program() { return narrow(path_of_module(nullptr)); }

bool is_terminal(std::FILE* stream) { return is_console(handle_of(_fileno(stream))); }

bool has_lost_its_reader(std::FILE* stream) {
  HANDLE handle = handle_of(_fileno(stream));
  DWORD written = 0;
  return GetFileType(handle) == FILE_TYPE_PIPE && !WriteFile(handle, "", 0, &written, nullptr);
}

size_t terminal_columns(std::FILE* stream) {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (!GetConsoleScreenBufferInfo(handle_of(_fileno(stream)), &screen)) return 0;
  return static_cast<size_t>(screen.srWindow.Right - screen.srWindow.Left) + 1;
}

int write_to_stream(std::FILE* stream, std::string_view text) { return write_all(_fileno(stream), text); }

void survive_closed_pipes() {}

// No signal ends a program here, but one on another machine may be told of.
std::string describe_signal(int number) { return number == SIGTERM ? "Terminated" : "see `kill -l`"; }

void explain_crashes(const char* message, int status) {
  static const char* last_words = nullptr;
  static int last_status = 0;
  last_words = message;
  last_status = status;
  SetUnhandledExceptionFilter([](EXCEPTION_POINTERS* /*exception*/) -> LONG {
    write_all(_fileno(stderr), last_words);
    std::_Exit(last_status);
  });
}

// Not from the current folder, which may be anyone's.
void* open_library(const char* name) {
  if (void* library = LoadLibraryExW(widen(name).c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)) return library;
  const std::wstring folders = widen(variable_or_empty("PATH"));
  const std::wstring found = wide_text_from([&](wchar_t* out, DWORD room) {
    return folders.empty() ? 0 : SearchPathW(folders.c_str(), widen(name).c_str(), nullptr, room, out, nullptr);
  });
  return found.empty() ? nullptr : LoadLibraryExW(found.c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH);
}

void* find_in_library(void* library, const char* name) {
  return library ? reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name)) : nullptr;
}

}  // namespace opscope::os
