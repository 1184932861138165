// A shell on another machine, behind a command prefix such as `ssh box`, `adb shell` or `docker exec -i box`.
//
// ssh and adb hand their arguments to a shell, while other prefixes pass them on as they are. So nothing that needs
// quoting goes in the arguments: the prefix starts `sh`, and a script goes to its input.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "flags/words.h"
#include "launch/supervised.h"

namespace opscope::remote {

constexpr int64_t kConnectNs = 20 * launch::kSecondNs;
constexpr int64_t kTransferNs = 600 * launch::kSecondNs;

class Shell {
 public:
  // `scratch` is a folder here. Throws if the prefix's program is not found.
  Shell(flags::Words prefix, std::string scratch, launch::StopRequests& requests);

  // Runs the script, with its output in the files NAME.out and NAME.err under `scratch`.
  launch::Unattended command_for(const std::string& name, const std::string& script) const;
  // Runs a script that is there already, with this process's streams. The path needs no quoting.
  launch::Unattended command_for_file(const std::string& path) const;

  enum class Patience : uint8_t { kUntilRequest, kPastRequests };
  // What the script prints, without the greetings of a login. Nothing unless it ends in time and with status 0.
  std::optional<std::string> ask(const std::string& script, int64_t timeout_ns = kConnectNs,
                                 Patience patience = Patience::kUntilRequest) const;
  // Why the last `ask` got no answer, as far as that was said.
  std::string last_complaint() const;

  std::string prefix_line() const { return flags::shell_words(prefix_); }
  // No program prints this.
  const std::string& marker() const { return marker_; }
  launch::StopRequests& requests() const { return requests_; }

 private:
  flags::Words prefix_;
  std::string scratch_;
  std::string marker_;
  launch::StopRequests& requests_;
};

// A command that sends a signal, such as TERM, to a process's group, or to the process if it leads none.
std::string signal_command(const std::string& signal, const std::string& pid);
// A command that writes these bytes to a file. They travel in base64, since a terminal on the way would change them.
std::string upload_command(std::string_view bytes, const std::string& path);
// The same for a file of this machine.
std::string copy_command(const std::string& local_path, const std::string& path);
// How a program ended, by the status that a shell gives.
launch::Ending ending_from_status(int status);

}  // namespace opscope::remote
