#include "os/process.h"

#include <dlfcn.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "os/posix/system_calls.h"

namespace opscope::os {
namespace {

// Unlike ignoring the signal, a handler is not passed on by exec.
void survive(int signal_number) {
  if (std::signal(signal_number, [](int /*number*/) {}) == SIG_IGN) std::signal(signal_number, SIG_IGN);
}

}  // namespace

void prepare_process() { survive(SIGXFSZ); }

uint32_t process_id() { return static_cast<uint32_t>(getpid()); }

std::map<std::string, std::string> environment() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos) variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

void set_variable(const std::string& name, const std::string& value) { setenv(name.c_str(), value.c_str(), 1); }

void unset_variable(const std::string& name) { unsetenv(name.c_str()); }

bool is_superuser() { return geteuid() == 0; }

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

bool has_lost_its_reader(std::FILE* stream) {
  pollfd state{fileno(stream), POLLOUT, 0};
  return poll(&state, 1, 0) > 0 && (state.revents & (POLLERR | POLLHUP)) != 0;
}

size_t terminal_columns(std::FILE* stream) {
  winsize size{};
  return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

int write_to_stream(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0 ? 0 : errno;
}

void survive_closed_pipes() { survive(SIGPIPE); }

std::string describe_signal(int number) { return strsignal(number); }

void explain_crashes(const char* message, int status) {
  static const char* last_words = nullptr;
  static int last_status = 0;
  last_words = message;
  last_status = status;
  for (const int number : {SIGSEGV, SIGBUS, SIGILL}) {
    std::signal(number, [](int /*number*/) {
      [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, last_words, std::strlen(last_words));
      _exit(last_status);
    });
  }
}

// Lazily, as programs load them: a build of ggml may lack kernels that it never calls.
void* open_library(const char* name) { return dlopen(name, RTLD_LAZY); }

void* find_in_library(void* library, const char* name) { return library ? dlsym(library, name) : nullptr; }

}  // namespace opscope::os
