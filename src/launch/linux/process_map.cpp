#include "launch/process_map.h"

#include <filesystem>
#include <fstream>
#include <sstream>

#include "os/linux/elf_file.h"

namespace opscope::launch {

std::string proc_path(pid_t pid, const std::string& rest) { return "/proc/" + std::to_string(pid) + "/" + rest; }

bool can_see(pid_t pid, const std::string& path) {
  std::error_code missing;
  return std::filesystem::equivalent(path, proc_path(pid, "root" + path), missing);
}

std::vector<Mapping> mappings_of(pid_t pid) {
  std::vector<Mapping> mappings;
  std::ifstream file(proc_path(pid, "maps"));
  for (std::string line; std::getline(file, line);) {
    Mapping& mapping = mappings.emplace_back();
    std::istringstream fields(line);
    char dash = 0;
    std::string rights;
    std::string unused;
    fields >> std::hex >> mapping.begin >> dash >> mapping.end >> rights >> mapping.file_offset >> unused >> unused >>
        std::ws;
    std::getline(fields, mapping.path);
    mapping.is_executable = rights.find('x') != std::string::npos;
  }
  return mappings;
}

std::vector<pid_t> threads_of(pid_t pid) {
  std::vector<pid_t> threads;
  std::error_code error;
  for (std::filesystem::directory_iterator at(proc_path(pid, "task"), error), end; !error && at != end;
       at.increment(error))
    threads.push_back(std::stoi(at->path().filename()));
  return threads;
}

std::string status_of(pid_t pid, const std::string& key) {
  std::ifstream file(proc_path(pid, "status"));
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key + ":\t")) return line.substr(key.size() + 2);
  }
  return "";
}

uint64_t find_in_c_library(pid_t pid, const std::vector<Mapping>& mappings, std::string_view name) {
  for (const Mapping& mapping : mappings) {
    const std::string_view file = mapping.file_name();
    const bool is_c_library = file.starts_with("libc.so") || file.starts_with("libc-2") || file.starts_with("libdl") ||
                              file.starts_with("ld-musl");
    if (!is_c_library || mapping.file_offset != 0) continue;
    const elf::File library(proc_path(pid, "root" + mapping.path).c_str());
    if (const uint64_t address = library.address_of(elf::File::Table::kExported, name)) return mapping.begin + address;
  }
  return 0;
}

int ptrace_scope() {
  int scope = 0;
  std::ifstream("/proc/sys/kernel/yama/ptrace_scope") >> scope;
  return scope;
}

std::string explain_ptrace_scope(int scope, bool is_root) {
  if (scope >= 3)
    return "kernel.yama.ptrace_scope is 3, which forbids ptrace until the next boot; start the program with `opscope "
           "run` instead";
  if (scope <= 0 || is_root) return "";
  return "kernel.yama.ptrace_scope is " + std::to_string(scope) +
         "; use sudo, or allow it with `sudo sysctl kernel.yama.ptrace_scope=0`";
}

}  // namespace opscope::launch
