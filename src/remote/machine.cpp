#include "remote/machine.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/whole_file.h"
#include "device/probe_protocol.h"
#include "launch/child.h"
#include "launch/recording.h"

namespace opscope::remote {
namespace {

namespace fs = std::filesystem;

// Each line is a key and a value. A folder is of use only if a file in it can be executed, and /var/tmp comes before
// /tmp because a restart leaves it alone.
constexpr std::string_view kSurvey = R"sh(
for tool in base64 cat dd mkdir rm uname wc; do command -v $tool >/dev/null || echo "lacks $tool"; done
echo "system $(uname -s)"
echo "processor $(uname -m)"
[ -e /system/bin/linker64 ] && echo "system Android"
for place in "$TMPDIR" /var/tmp /tmp /data/local/tmp "$HOME" /dev/shm; do
  case $place in *[!A-Za-z0-9/._-]*) continue ;; /*) ;; *) continue ;; esac
  mkdir -m 700 "$place/$name" 2>/dev/null || continue
  echo > "$place/$name/trial" && chmod 700 "$place/$name/trial" && [ -x "$place/$name/trial" ] && folder=$place/$name
  rm -rf "$place/$name"
  [ -z "$folder" ] || break
done
echo "folder $folder"
echo "identity $(uname -n)" $(cat /etc/machine-id /proc/cpuinfo /proc/meminfo /proc/self/status 2>/dev/null |
  while read -r line; do
    case $line in "model name"* | "CPU part"* | MemTotal* | Cpus_allowed:*) echo "$line" ;; *:*) ;; *) echo "$line" ;; esac
  done)
[ -z "$directory" ] || cd "$directory" || exit 0
echo "directory $PWD"
case $program in
  */*) [ ! -e "$program" ] || { [ -f "$program" ] && [ -x "$program" ] && echo "program runs" || echo "program exists"; } ;;
  *) ! command -v "$program" >/dev/null || echo "program runs" ;;
esac
)sh";

std::multimap<std::string, std::string> facts_in(const std::string& answer) {
  std::multimap<std::string, std::string> facts;
  for (const std::string& line : base::split(answer, '\n')) {
    if (const size_t space = line.find(' '); space != std::string::npos)
      facts.emplace(line.substr(0, space), line.substr(space + 1));
  }
  return facts;
}

// As `uname -m` names it; empty if the file is no library for one that opscope knows.
std::string processor_of(const fs::path& library) {
  constexpr size_t kMachineOffset = 18;
  constexpr unsigned char kX86Machine = 62;
  constexpr unsigned char kArmMachine = 183;
  const std::string header = base::read_start_of_file(library.string(), kMachineOffset + 1);
  if (header.size() <= kMachineOffset || !header.starts_with("\177ELF")) return "";
  const auto machine = static_cast<unsigned char>(header.back());
  return machine == kX86Machine ? "x86_64" : machine == kArmMachine ? "aarch64" : "";
}

fs::path choose_recorder(const std::string& named, const std::string& system, const std::string& processor) {
  if (system != "Linux" && system != "Android")
    throw base::system_failure(fmt::format("the other machine runs {}, and opscope records only on Linux", system));
  if (processor != "x86_64" && processor != "aarch64")
    throw base::system_failure(
        fmt::format("the other machine's processor is {}, and there are recorders for x86_64 and aarch64", processor));
  if (!named.empty()) {
    if (processor_of(named) == processor) return named;
    throw base::usage_error(
        fmt::format("--recorder {} is for {}, but the other machine is {}", named, processor_of(named), processor));
  }
  if (system == "Android")
    throw base::usage_error(
        "Android needs a build of the recorder of its own; name that libopscope.so with --recorder");
  const fs::path own = launch::find_recorder();
  for (const fs::path& candidate : {own, own.parent_path() / processor / own.filename()}) {
    if (processor_of(candidate) == processor) return candidate;
  }
  throw base::system_failure(fmt::format(
      "this opscope has no recorder for {0}. Unpack the tarball for {0}, and name its lib/opscope/libopscope.so with "
      "--recorder",
      processor));
}

}  // namespace

Machine::Machine(const Address& address, const std::string& program)
    : shell_(address.prefix, scratch_.path(), requests_),
      enter_directory_(
          address.directory.empty() ? "" : fmt::format("cd {} || exit\n", flags::shell_word(address.directory))) {
  if (!address.recorder.empty() && processor_of(address.recorder).empty())
    throw base::usage_error(fmt::format("--recorder {} is not a build of libopscope.so", address.recorder));
  const std::optional<std::string> answer =
      shell_.ask(fmt::format("name={} directory={} program={} folder=\n{}", shell_.marker(),
                             flags::shell_word(address.directory), flags::shell_word(program), kSurvey));
  requests_.throw_if_requested();
  if (!answer) {
    throw base::system_failure(
        fmt::format("`{} sh` failed: {}. It must log in without a question and pass its input on", shell_.prefix_line(),
                    shell_.last_complaint()));
  }
  const auto facts = facts_in(*answer);
  const auto fact = [&](const std::string& key) {
    return facts.contains(key) ? (--facts.upper_bound(key))->second : "";
  };
  if (facts.contains("lacks")) throw base::system_failure("the other machine lacks the command " + fact("lacks"));
  recorder_ = choose_recorder(address.recorder, fact("system"), fact("processor"));
  if (!facts.contains("directory"))
    throw base::usage_error(fmt::format("--directory {}: the other machine has no such folder", address.directory));
  if (fact("program") == "exists")
    throw launch::StartError(fmt::format("cannot run {}: it is not executable there", program), launch::kNotExecutable);
  if (!facts.contains("program")) {
    throw launch::StartError(
        fmt::format("cannot run {}: the other machine has no such program. Its shell is in {}, and "
                    "--directory names another folder",
                    program, fact("directory")),
        launch::kNotFound);
  }
  folder_ = fact("folder");
  if (folder_.empty())
    throw base::system_failure(
        "the other machine has no folder where a library can be written and loaded; set TMPDIR there to one");
  key_ = fmt::format("{:016x}", base::digest_of(fact("identity")));
}

std::vector<model::Roof> Machine::measure_roofs(const device::PeakRequest& request,
                                                const device::OnFailure& on_failure) const {
  namespace probe = device::probe;
  const fs::path library = recorder_.parent_path() / probe::kLibrary;
  if (!fs::is_regular_file(library)) throw base::system_failure("there is no " + library.string());
  const std::string folder = folder_ + "-probe";
  const auto lines = [](const std::set<std::string>& names) {
    return flags::shell_word(fmt::format("{}", fmt::join(names, "\n")));
  };
  const std::optional<std::string> answer = shell_.ask(
      fmt::format(
          "mkdir -m 700 {0} || exit\ntrap 'rm -rf {0}' EXIT\n{1}{2}={3} {4}={5} {6}={7} LD_PRELOAD={0}/{8} sh -c :",
          folder, copy_command(library.string(), folder + "/" + probe::kLibrary), probe::kCpuVariable,
          request.cpu ? "1" : "0", probe::kApisVariable, lines(request.apis), probe::kDevicesVariable,
          lines(request.devices), probe::kLibrary),
      kTransferNs);
  if (!answer) throw base::system_failure(shell_.last_complaint());
  const auto facts = facts_in(*answer);
  if (!facts.contains(probe::kDone)) throw base::system_failure("its `sh` is static, and so cannot load the probe");
  std::vector<model::Roof> roofs;
  for (const auto& [key, value] : facts) {
    if (key == probe::kFailure) on_failure(value);
    if (const auto roof = model::parse_roof(value); roof && key == probe::kRoof) roofs.push_back(*roof);
  }
  return roofs;
}

}  // namespace opscope::remote
