#include "record/hook/process_hooks.h"

#include <alloca.h>
#include <unistd.h>

#include <cstdarg>
#include <cstring>

#include "record/core/session.h"
#include "record/os/linux/c_library.h"
#include "record/startup.h"

namespace opscope::record {
namespace {

void on_exit(Original<void(int)> original, int status) {
  end_process(status);
  original.call(status);
}

// Serves every exec that takes arrays. If it fails, later chunks tell the reader that the process went on.
int on_exec(Original<int(const char*, char**, char**)> original, const char* path, char** arguments, char** variables) {
  end_process(0);
  return original.call(path, arguments, variables);
}

enum class ListedExec : uint8_t { kPlain, kSearching, kWithVariables };

// The C library's execl and its like call no function that can be hooked. This allocates nothing, as after a vfork.
template <ListedExec kKind>
int on_listed_exec(const char* path, const char* first, ...) {
  va_list rest;
  va_start(rest, first);
  size_t count = first ? 1 : 0;
  while (first && va_arg(rest, char*)) ++count;
  char** variables = kKind == ListedExec::kWithVariables ? va_arg(rest, char**) : environ;
  va_end(rest);
  auto** arguments = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  va_start(rest, first);
  arguments[0] = const_cast<char*>(first);
  for (size_t i = 1; i <= count; ++i) arguments[i] = va_arg(rest, char*);
  va_end(rest);
  end_process(0);
  return kKind == ListedExec::kSearching ? execvp(path, arguments) : execve(path, arguments, variables);
}

template <ListedExec kKind>
void* replace_listed_exec(void* /*function*/, const Module* /*module*/) {
  return reinterpret_cast<void*>(&on_listed_exec<kKind>);
}

// Bindings look the runtime's functions up by name, and so call them through no table.
void* on_dlsym(Original<void*(void*, const char*)> original, void* library, const char* name) {
  const auto is_of = [&](const char* prefix) { return std::strncmp(name, prefix, std::strlen(prefix)) == 0; };
  // A tail call, so that RTLD_NEXT still means the caller's next.
  if (!name || !(is_of("ggml_") || is_of("llama_") || is_of("whisper_") || is_of("new_sd_ctx")))
    return original.call(library, name);
  void* function = original.call(library, name);
  return function ? hooked_version_of(name, function) : nullptr;
}

constexpr std::array kHooks = {
    Hook{"dlsym", kWrap<on_dlsym>, calls_foreign_functions},
    Hook{"_exit", kWrap<on_exit>},
    Hook{"_Exit", kWrap<on_exit>},
    Hook{"quick_exit", kWrap<on_exit>},
    Hook{"execl", replace_listed_exec<ListedExec::kPlain>},
    Hook{"execlp", replace_listed_exec<ListedExec::kSearching>},
    Hook{"execle", replace_listed_exec<ListedExec::kWithVariables>},
    Hook{"execve", kWrap<on_exec>},
    Hook{"execv", kWrap<on_exec>},
    Hook{"execvp", kWrap<on_exec>},
    Hook{"execvpe", kWrap<on_exec>},
};

// musl's libraries do not call __gmon_start__ as they are loaded. Its dlopen does not look at who calls it, so there
// that can be wrapped.
void* on_dlopen(Original<void*(const char*, int)> original, const char* path, int flags) {
  void* library = original.call(path, flags);
  if (library) hook_new_modules();
  return library;
}
constexpr std::array kMuslHooks = {Hook{.symbol = "dlopen", .wrap = kWrap<on_dlopen>, .before_trigger = true}};

}  // namespace

bool calls_foreign_functions(const Module& module) {
  return module.imports("ffi_call") || module.own_symbol("ffi_call") ||
         module.file_name().starts_with("_cffi_backend") || module.file_name().starts_with("_ctypes") ||
         module.own_symbol("PyInit__ctypes");
}

void add_process_hooks() {
  add_hooks({kHooks});
  if (runs_on_musl()) add_hooks({kMuslHooks});
}

}  // namespace opscope::record
