#include "os/sockets.h"

#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

namespace opscope::os {
namespace {

namespace fs = std::filesystem;

// As the links in /proc/PID/fd name them: `socket:[inode]`.
std::set<std::string> open_files_of_session(int64_t leader) {
  std::set<std::string> files;
  std::error_code gone;
  for (fs::directory_iterator process("/proc", gone); process != fs::directory_iterator(); process.increment(gone)) {
    const auto pid = static_cast<pid_t>(std::strtol(process->path().filename().c_str(), nullptr, 10));
    if (pid <= 0 || getsid(pid) != leader) continue;
    for (fs::directory_iterator file(process->path() / "fd", gone); file != fs::directory_iterator();
         file.increment(gone))
      files.insert(fs::read_symlink(*file, gone));
  }
  return files;
}

// The kernel prints an address as 32-bit words in hexadecimal, in the machine's byte order. Empty if the address is
// neither the loopback's nor a wildcard.
std::string loopback_host_for(const std::string& address) {
  if (address == "00000000" || address == "0100007F" || address == "0000000000000000FFFF00000100007F")
    return "127.0.0.1";
  return address == std::string(32, '0') || address == "00000000000000000000000001000000" ? "::1" : "";
}

}  // namespace

std::vector<LoopbackAddress> listeners_of_session(int64_t leader, int /*given_port*/) {
  const std::set<std::string> files = open_files_of_session(leader);
  std::vector<LoopbackAddress> found;
  for (const char* path : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream table(path);
    for (std::string line; std::getline(table, line);) {
      std::istringstream words(line);
      std::array<std::string, 10> fields;
      for (std::string& field : fields) words >> field;
      const std::string& local = fields[1];
      const std::string host = loopback_host_for(local.substr(0, local.find(':')));
      const bool is_listening = fields[3] == "0A";
      if (is_listening && !host.empty() && files.contains("socket:[" + fields[9] + "]"))
        found.push_back({host, static_cast<int>(std::strtol(local.c_str() + local.find(':') + 1, nullptr, 16))});
    }
  }
  return found;
}

}  // namespace opscope::os
