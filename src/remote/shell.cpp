#include "remote/shell.h"

#include <fmt/format.h>

#include <random>

#include "base/base64.h"
#include "base/error.h"
#include "base/whole_file.h"
#include "flags/files.h"
#include "launch/child.h"
#include "os/process.h"
#include "privacy/quoting.h"

namespace opscope::remote {

Shell::Shell(flags::Words prefix, std::string scratch, launch::StopRequests& requests)
    : prefix_(std::move(prefix)),
      scratch_(std::move(scratch)),
      marker_(fmt::format("opscope-{:08x}", std::random_device()())),
      requests_(requests) {
  if (prefix_.empty()) throw base::usage_error("--prefix names no command");
  launch::check_program(prefix_[0]);
}

// The braces make the shell read all of it before it runs any.
launch::Unattended Shell::command_for(const std::string& name, const std::string& script) const {
  const std::string base = scratch_ + "/" + name;
  flags::write_file(base + ".sh", fmt::format("{{\n{}}} </dev/null; exit\n", script));
  flags::write_file(base + ".out", "");
  flags::Words command = prefix_;
  command.emplace_back("sh");
  return {command, os::environment(), base + ".sh", base + ".out", base + ".err"};
}

launch::Unattended Shell::command_for_file(const std::string& path) const {
  flags::Words command = prefix_;
  command.insert(command.end(), {"sh", path});
  return {command, os::environment(), "", "", "", true};
}

std::optional<std::string> Shell::ask(const std::string& script, int64_t timeout_ns, Patience patience) const {
  constexpr uint64_t kMaxAnswerBytes = uint64_t{3} << 30;
  // In two halves, so that a terminal's echo of the script does not hold them.
  const std::string framed = fmt::format("echo {0}''-begins\n(\n{1}\n) && echo {0}''-ends\n", marker_, script);
  launch::Supervised(command_for("ask", framed), requests_).wait(timeout_ns, patience == Patience::kPastRequests);
  std::string answer = base::read_whole_file(scratch_ + "/ask.out", kMaxAnswerBytes);
  std::erase(answer, '\r');
  const std::string begins = marker_ + "-begins\n";
  const size_t first = answer.find(begins);
  const size_t last = answer.rfind(marker_ + "-ends");
  if (first == std::string::npos || last == std::string::npos) return std::nullopt;
  return answer.erase(last).erase(0, first + begins.size());
}

std::string Shell::last_complaint() const {
  constexpr size_t kReadBytes = 65536;
  constexpr size_t kShownBytes = 300;
  const std::string errors(base::trim(base::read_start_of_file(scratch_ + "/ask.err", kReadBytes)));
  if (errors.empty()) return "there was no answer";
  return privacy::quotable(base::trim(std::string_view(errors).substr(errors.rfind('\n') + 1)), kShownBytes);
}

std::string signal_command(const std::string& signal, const std::string& pid) {
  return fmt::format("{{ kill -{0} -{1} 2>/dev/null || kill -{0} {1} 2>/dev/null; }}", signal, pid);
}

std::string upload_command(std::string_view bytes, const std::string& path) {
  constexpr size_t kBytesPerLine = 57;
  std::string command = fmt::format("base64 -d > {} <<'.' || exit\n", flags::shell_word(path));
  for (size_t at = 0; at < bytes.size(); at += kBytesPerLine)
    command += base::to_base64(bytes.substr(at, kBytesPerLine)) + "\n";
  return command + ".\n";
}

std::string copy_command(const std::string& local_path, const std::string& path) {
  constexpr uint64_t kMaxBytes = 256 << 20;
  return upload_command(base::read_whole_file(local_path, kMaxBytes), path);
}

launch::Ending ending_from_status(int status) {
  constexpr int kFirstSignalStatus = 129;
  constexpr int kLastSignalStatus = 159;
  return {status, status >= kFirstSignalStatus && status <= kLastSignalStatus ? status - 128 : 0};
}

}  // namespace opscope::remote
