// Runs a gate's program on another machine.
#include <fmt/format.h>

#include <algorithm>

#include "base/base64.h"
#include "base/error.h"
#include "base/text.h"
#include "flags/files.h"
#include "remote/shell.h"
#include "tune/run/target.h"

namespace opscope::tune {
namespace {

using flags::shell_word;

class RemoteTarget : public Target {
 public:
  RemoteTarget(flags::Words prefix, const std::string& directory, std::string scratch, launch::StopRequests& requests)
      : shell_(std::move(prefix), scratch, requests),
        enter_(directory.empty() ? "" : fmt::format("cd {} || exit\n", shell_word(directory))),
        scratch_(std::move(scratch)),
        requests_(requests) {}

  Execution execute(const Job& job) override {
    launch::Supervised process(shell_.command_for("run", script_for(job)), requests_);
    const std::optional<launch::Ending> ending = process.wait(job.timeout_ns);
    Execution execution;
    const auto facts = [&] {
      execution.output = read_log(scratch_ + "/run.out");
      execution.errors = read_log(scratch_ + "/run.err");
      return take_facts(execution.output);
    };
    // The request may have come before the program said which process it is.
    for (int64_t waited_ns = 0; !ending && !facts().contains("pid") && waited_ns < remote::kConnectNs;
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
          shell_.prefix_line(), quotable_last_line(execution.output + execution.errors)));
    }
    if (!ending || !status) {
      set_ending(execution, std::nullopt, job.timeout_ns);
      if (ending)
        execution = {"died", "the connection ended before the program did", {}, {}, execution.output, execution.errors,
                     {}};
      return execution;
    }

    launch::Ending ended = remote::ending_from_status(static_cast<int>(*status));
    // The device's clock leaves out the time to connect. Not every `date` knows nanoseconds.
    const auto start = number("start");
    const auto end = number("end");
    ended.wall_ns =
        start && end && *start > 1e15 && *end > *start ? static_cast<int64_t>(*end - *start) : ending->wall_ns;
    ended.peak_resident_bytes = static_cast<int64_t>(number("peak").value_or(0)) * 1024;
    set_ending(execution, ended, job.timeout_ns);
    for (size_t i = 0; i < job.products.size(); ++i) {
      const bool is_new = told.contains(fmt::format("wrote{}", i));
      if (is_new) fetch(job.products[i]);
      execution.products.push_back(is_new ? job.products[i].copy : "");
    }
    return execution;
  }

  bool is_local() const override { return false; }

 private:
  std::string script_for(const Job& job) const {
    const auto tell = [&](const std::string& fact) { return fmt::format("echo \"{} {}\"", shell_.marker(), fact); };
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
    for (size_t at = 0, end = 0; (at = output.find(shell_.marker(), at)) != std::string::npos &&
                                 (end = output.find('\n', at)) != std::string::npos;) {
      const flags::Words words = base::split(output.substr(at, output.find_first_of("\r\n", at) - at), ' ');
      if (words.size() == 3) facts[words[1]] = words[2];
      output.erase(at, end + 1 - at);
    }
    return facts;
  }

  // Closing the connection does not end a remote program, so a second one does. Returns whether that got through.
  bool stop(const std::string& pid) {
    const std::string script = fmt::format("{}\nfor i in 1 2 3 4 5 6 7 8 9 10; do {} || break; sleep 0.2; done\n{}\n:",
                                           remote::signal_command("TERM", pid), remote::signal_command("0", pid),
                                           remote::signal_command("KILL", pid));
    return shell_.ask(script, remote::kConnectNs, remote::Shell::Patience::kPastRequests).has_value();
  }

  // In base64, since a terminal on the way would change line ends.
  void fetch(const Product& product) {
    const std::optional<std::string> answer =
        shell_.ask(enter_ + "base64 < " + shell_word(product.path), remote::kTransferNs);
    requests_.throw_if_requested();
    if (!answer) throw base::system_failure(fmt::format("cannot fetch {}: {}", product.path, shell_.last_complaint()));
    flags::write_file(product.copy, base::from_base64(*answer));
  }

  remote::Shell shell_;
  std::string enter_;
  std::string scratch_;
  launch::StopRequests& requests_;
};

}  // namespace

std::unique_ptr<Target> remote_target(const flags::Words& prefix, const std::string& directory,
                                      const std::string& scratch, launch::StopRequests& requests) {
  return std::make_unique<RemoteTarget>(prefix, directory, scratch, requests);
}

}  // namespace opscope::tune
