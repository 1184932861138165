// What /proc says about another process.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace opscope::launch {

struct Mapping {
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t file_offset = 0;
  std::string path;
  bool is_executable = false;

  bool operator==(const Mapping&) const = default;
  std::string_view file_name() const { return std::string_view(path).substr(path.rfind('/') + 1); }
};

std::string proc_path(pid_t pid, const std::string& rest);
// Whether the process finds this very file under this path. In a container it may not.
bool can_see(pid_t pid, const std::string& path);
// Empty if they may not be read.
std::vector<Mapping> mappings_of(pid_t pid);
std::vector<pid_t> threads_of(pid_t pid);
// A line of its status, such as Uid; empty if there is none.
std::string status_of(pid_t pid, const std::string& key);

// Where the process has a function of its C library; 0 if nowhere.
uint64_t find_in_c_library(pid_t pid, const std::vector<Mapping>& mappings, std::string_view name);

constexpr int kNoPtrace = -1;
// The value of kernel.yama.ptrace_scope, 0 if the kernel has no such setting, or `kNoPtrace` on another system.
int ptrace_scope();
// What stands in the way of attaching under this setting, and how to change it. Empty if nothing does.
std::string explain_ptrace_scope(int scope, bool is_root);

}  // namespace opscope::launch
