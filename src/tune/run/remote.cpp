// ssh and adb hand their arguments to a shell, while other prefixes pass them on as they are. So nothing goes in the
// arguments: the prefix starts `sh`, and a script goes to its input.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <random>

#include "base/error.h"
#include "base/text.h"
#include "base/whole_file.h"
#include "flags/files.h"
#include "launch/child.h"
#include "os/process.h"
#include "tune/run/target.h"

namespace opscope::tune {
namespace {

using flags::shell_word;

constexpr int64_t kConnectNs = 20 * kSecondNs;
constexpr int64_t kFetchNs = 600 * kSecondNs;
constexpr int kFirstSignalStatus = 129;
constexpr int kLastSignalStatus = 159;

std::string from_base64(std::string_view text) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char c : text) {
    const size_t digit = kDigits.find(c);
    if (digit == std::string_view::npos) continue;
    bits = bits << 6 | static_cast<uint32_t>(digit);
    if ((count += 6) >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

class RemoteTarget : public Target {
 public:
  RemoteTarget(flags::Words prefix, const std::string& directory, std::string scratch, launch::StopRequests& requests)
      : prefix_(std::move(prefix)),
        enter_(directory.empty() ? "" : fmt::format("cd {} || exit\n", shell_word(directory))),
        scratch_(std::move(scratch)),
        marker_(fmt::format("opscope-{:08x}", std::random_device()())),
        requests_(requests) {
    launch::check_program(prefix_.at(0));
  }

  Execution execute(const Job& job) override {
    launch::Supervised process(shell("run", script_for(job)), requests_);
    const std::optional<launch::Ending> ending = process.wait(job.timeout_ns);
    Execution execution;
    const auto facts = [&] {
      execution.output = read_log(scratch_ + "/run.out");
      execution.errors = read_log(scratch_ + "/run.err");
      return take_facts(execution.output);
    };
    // The request may have come before the program said which process it is.
    for (int64_t waited_ns = 0; !ending && !facts().contains("pid") && waited_ns < kConnectNs;
         waited_ns += kSecondNs / 10) {
      if (process.wait(kSecondNs / 10, true)) break;
    }
    const std::map<std::string, std::string> told = facts();
    const auto number = [&](const char* name) {
      return told.contains(name) ? flags::to_number(told.at(name)) : std::nullopt;
    };
    const std::optional<double> status = number("status");
    const bool stopped = status || !number("pid") || stop(told.at("pid"));
    process.stop();
    if (!stopped)
      throw base::system_failure(
          fmt::format("cannot reach the device to stop process {}, which may still run there", told.at("pid")));
    requests_.throw_if_requested();
    if (!told.contains("pid")) {
      throw base::system_failure(fmt::format(
          "`{} sh` did not start the program; it must log in without a question and pass its input on. It said: {}",
          flags::shell_words(prefix_), quotable_last_line(execution.output + execution.errors)));
    }
    if (!ending || !status) {
      set_ending(execution, std::nullopt, job.timeout_ns);
      if (ending)
        execution = {"died", "the connection ended before the program did", {}, {}, execution.output, execution.errors,
                     {}};
      return execution;
    }

    const int code = static_cast<int>(*status);
    const bool by_signal = code >= kFirstSignalStatus && code <= kLastSignalStatus;
    // The device's clock leaves out the time to connect. Not every `date` knows nanoseconds.
    const auto start = number("start");
    const auto end = number("end");
    const int64_t wall_ns =
        start && end && *start > 1e15 && *end > *start ? static_cast<int64_t>(*end - *start) : ending->wall_ns;
    set_ending(execution,
               launch::Ending{code, by_signal ? code - 128 : 0, wall_ns,
                              static_cast<int64_t>(number("peak").value_or(0)) * 1024},
               job.timeout_ns);
    for (size_t i = 0; i < job.products.size(); ++i) {
      const bool is_new = told.contains(fmt::format("wrote{}", i));
      if (is_new) fetch(job.products[i]);
      execution.products.push_back(is_new ? job.products[i].copy : "");
    }
    return execution;
  }

  bool is_local() const override { return false; }

 private:
  // The braces make the shell read all of it before it runs any.
  launch::Unattended shell(const std::string& name, const std::string& script) const {
    const std::string base = scratch_ + "/" + name;
    flags::write_file(base + ".sh", fmt::format("{{\n{}}} </dev/null; exit\n", script));
    flags::write_file(base + ".out", "");
    flags::Words command = prefix_;
    command.emplace_back("sh");
    return {command, os::environment(), base + ".sh", base + ".out", base + ".err"};
  }

  std::string script_for(const Job& job) const {
    const auto tell = [&](const std::string& fact) { return fmt::format("echo \"{} {}\"", marker_, fact); };
    const auto stamp = [](const Product& product) {
      return fmt::format("\"$(stat -c %y -- {} 2>/dev/null)\"", shell_word(product.path));
    };
    std::string script = enter_;
    for (size_t i = 0; i < job.products.size(); ++i)
      script += fmt::format("opscope_was{}={}\n", i, stamp(job.products[i]));
    std::string program = tell("pid $$") + "\n";
    for (const std::string& name : job.launch.unset) program += fmt::format("unset {}\n", name);
    for (const auto& [name, value] : job.launch.variables)
      program += fmt::format("export {}={}\n", name, shell_word(value));
    program += "exec " + flags::shell_words(job.launch.command);
    script += fmt::format("opscope_setsid=$(command -v setsid)\n{}\n$opscope_setsid sh -c {} &\nopscope_pid=$!\n",
                          tell("start $(date +%s%N)"), shell_word(program));
    if (job.measures_memory) {
      script += fmt::format(
          R"((while opscope_line=$(grep VmHWM /proc/$opscope_pid/status 2>/dev/null); do set -- $opscope_line; sleep 0.1; done; {}) &)"
          "\n",
          tell("peak $2"));
    }
    script += fmt::format("wait $opscope_pid\nopscope_status=$?\n{}\nwait\n", tell("end $(date +%s%N)"));
    for (size_t i = 0; i < job.products.size(); ++i) {
      script +=
          fmt::format("[ -f {1} ] && {{ [ -z \"$opscope_was{0}\" ] || [ \"$opscope_was{0}\" != {2} ]; }} && {3}\n", i,
                      shell_word(job.products[i].path), stamp(job.products[i]), tell(fmt::format("wrote{} 1", i)));
    }
    return script + tell("status $opscope_status") + "\n";
  }

  // Cuts the script's own lines out of the program's output.
  std::map<std::string, std::string> take_facts(std::string& output) const {
    std::map<std::string, std::string> facts;
    for (size_t at = 0, end = 0;
         (at = output.find(marker_, at)) != std::string::npos && (end = output.find('\n', at)) != std::string::npos;) {
      const flags::Words words = base::split(output.substr(at, output.find_first_of("\r\n", at) - at), ' ');
      if (words.size() == 3) facts[words[1]] = words[2];
      output.erase(at, end + 1 - at);
    }
    return facts;
  }

  // Closing the connection does not end a remote program, so a second one does. Returns whether that got through.
  bool stop(const std::string& pid) {
    const std::string script = fmt::format(
        "signal() {{ kill -$1 -{0} 2>/dev/null || kill -$1 {0} 2>/dev/null; }}\nsignal TERM\n"
        "for i in 1 2 3 4 5 6 7 8 9 10; do signal 0 || break; sleep 0.2; done\nsignal KILL\necho \"{1} stopped 1\"\n",
        pid, marker_);
    launch::Supervised(shell("stop", script), requests_).wait(kConnectNs, true);
    std::string output = read_log(scratch_ + "/stop.out");
    return take_facts(output).contains("stopped");
  }

  // In base64, since a terminal on the way would change line ends.
  void fetch(const Product& product) {
    const std::string script =
        fmt::format("{0}echo {1}; base64 < {2} && echo {1}\n", enter_, marker_, shell_word(product.path));
    launch::Supervised(shell("fetch", script), requests_).wait(kFetchNs);
    requests_.throw_if_requested();
    const std::string answer = base::read_whole_file(scratch_ + "/fetch.out", kMaxProductBytes);
    const size_t first = answer.find(marker_);
    const size_t last = answer.rfind(marker_);
    if (first == last)
      throw base::system_failure(
          fmt::format("cannot fetch {}: {}", product.path, quotable_last_line(read_log(scratch_ + "/fetch.err"))));
    flags::write_file(product.copy, from_base64(std::string_view(answer).substr(first + marker_.size(),
                                                                                last - first - marker_.size())));
  }

  flags::Words prefix_;
  std::string enter_;
  std::string scratch_;
  std::string marker_;
  launch::StopRequests& requests_;
};

}  // namespace

std::unique_ptr<Target> remote_target(const flags::Words& prefix, const std::string& directory,
                                      const std::string& scratch, launch::StopRequests& requests) {
  return std::make_unique<RemoteTarget>(prefix, directory, scratch, requests);
}

}  // namespace opscope::tune
