#include "record/hook/process_hooks.h"

#include "record/core/session.h"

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

constexpr std::array kHooks = {
    Hook{"_exit", kWrap<on_exit>},   Hook{"_Exit", kWrap<on_exit>}, Hook{"quick_exit", kWrap<on_exit>},
    Hook{"execve", kWrap<on_exec>},  Hook{"execv", kWrap<on_exec>}, Hook{"execvp", kWrap<on_exec>},
    Hook{"execvpe", kWrap<on_exec>},
};

}  // namespace

std::span<const Hook> process_hooks() { return kHooks; }

}  // namespace opscope::record
