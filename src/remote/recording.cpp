#include "remote/recording.h"

#include <fmt/format.h>

#include <cstring>

#include "base/base64.h"
#include "base/error.h"
#include "capture/settings.h"
#include "launch/recording_start.h"
#include "os/process.h"

namespace opscope::remote {
namespace {

namespace fs = std::filesystem;
using flags::shell_word;
using launch::kSecondNs;

constexpr const char* kLayerFolder = "vulkan/implicit_layer.d";
constexpr int64_t kReconnectNs = 30 * kSecondNs;
constexpr uint64_t kPieceBytes = 8 << 20;

// The program runs in the foreground, since a shell has a background job ignore Ctrl-C. Each of its two streams passes
// through `relay`, whose first `cat` ends when the connection does. The second then keeps the rest, unless nobody reads
// that stream here any more. A shell's own word on a killed job goes nowhere.
constexpr std::string_view kRunScript = R"sh({{
rm -f {0}/run
echo $$ > {0}/supervisor
trap : HUP
copy() {{
  {{ sh -c "echo \$\$ > {0}/$1; exec cat"; }} 2>/dev/null
  set -- $1 $?
  rm -f {0}/$1
  return $2
}}
relay() {{
  trap '' HUP
  copy $1.relay || [ -e {0}/$1.closed ] || copy $1.keeper >> {0}/$1
}}
{{
  (trap : HUP; $(command -v setsid) sh -c {1} 4>&1 >&3 3>&-; echo $? > {0}/status) 2>/dev/null | relay errors >&2
}} 3>&1 | relay output
: > {0}/done
exit
}}
)sh";

// Whether the first script, or else the program, is still there. A zombie is not.
constexpr std::string_view kIsRunning = R"sh(is_running() {{
  [ ! -e {0}/done ] || return
  for process in $(cat {0}/supervisor {0}/pid 2>/dev/null); do
    case $(cat /proc/$process/stat 2>/dev/null) in '' | *') Z '*) ;; *) return 0 ;; esac
  done
  return 1
}}
)sh";

constexpr std::string_view kFollowScript = R"sh(while is_running; do sleep 1; done
[ ! -e {0}/output ] || {{ cat {0}/output && rm {0}/output; }}
[ ! -e {0}/errors ] || {{ cat {0}/errors >&2 && rm {0}/errors; }}
)sh";

// A relay may not have noticed that its connection is gone, and would hold the program up once the pipe is full.
constexpr std::string_view kStateScript = R"sh(
is_running && kill $(cat {0}/*.relay 2>/dev/null) 2>/dev/null
if is_running; then echo running
elif {1} && {{ [ -e {0}/output ] || [ -e {0}/errors ]; }}; then echo unread
elif [ -e {0}/run ]; then echo unstarted
else echo ended $(wc -c < {0}/capture) $(cat {0}/status 2>/dev/null)
fi)sh";

// Has the program's next write to that stream fail, as it would here.
constexpr std::string_view kCloseScript = R"sh(: > {0}/{1}.closed
kill $(cat {0}/{1}.relay {0}/{1}.keeper 2>/dev/null) 2>/dev/null
rm -f {0}/{1}
)sh";

std::string export_command(const launch::AddedSetting& added) {
  using Place = launch::AddedSetting::Place;
  const std::string& name = added.variable;
  const std::string value = shell_word(added.value);
  if (added.place == Place::kAlone) return fmt::format("export {}={}\n", name, value);
  const std::string defaults =
      added.when_unset.empty() ? "" : fmt::format(": \"${{{}:={}}}\"\n", name, added.when_unset);
  return defaults + (added.place == Place::kFirst ? fmt::format("export {0}={1}\"${{{0}:+:${0}}}\"\n", name, value)
                                                  : fmt::format("export {0}=\"${{{0}:+${0}:}}\"{1}\n", name, value));
}

class Recording {
 public:
  Recording(const Machine& machine, const std::function<void(std::string_view)>& tell)
      : machine_(machine), shell_(machine.shell()), folder_(machine.folder()), tell_(tell) {}

  void upload(const launch::RecordingRequest& request, const std::set<std::string>& unset) const {
    const fs::path& recorder = machine_.recorder();
    const std::string layers = fmt::format("{}/{}/{}", folder_, launch::kDataFolder, kLayerFolder);
    std::string script = fmt::format("mkdir -m 700 {0} && mkdir -p {1} && : > {0}/capture || exit\n", folder_, layers);
    script += copy_command(recorder.string(), folder_ + "/" + kRecorderName);
    // A recorder for another processor lies one folder further down than the manifest that suits both.
    for (const fs::path& home : {recorder.parent_path(), recorder.parent_path().parent_path()}) {
      const fs::path manifest = home / launch::kDataFolder / kLayerFolder / "opscope_layer.json";
      if (fs::is_regular_file(manifest))
        script += copy_command(manifest.string(), (layers / manifest.filename()).generic_string());
    }
    script +=
        upload_command(fmt::format(kRunScript, folder_, shell_word(start_script(request, unset))), folder_ + "/run");
    script +=
        upload_command(fmt::format(kIsRunning, folder_) + fmt::format(kFollowScript, folder_), folder_ + "/follow");
    if (shell_.ask(script + ":", kTransferNs)) return;
    const std::string complaint = shell_.last_complaint();
    remove_folder();
    shell_.requests().throw_if_requested();
    throw base::system_failure("cannot copy the recorder to the other machine: " + complaint);
  }

  // Returns once the program has ended and its capture is in `file`.
  launch::Recorded run_into(launch::CaptureFile& file) {
    local_path_ = file.path();
    const flags::Words state = run_to_end();
    if (state.at(0) != "ended" || state.size() < 2) {
      remove_folder();
      throw base::system_failure("the connection was lost before the program started");
    }
    fetch(std::strtoull(state[1].c_str(), nullptr, 10), file);
    // If no recorder has written a time, only this machine's clock can say how long the program ran.
    if (fetched_bytes_ == 0) file.set_times(launch::CaptureFile::Times::kOwn);
    // Without a status, the shell that waited for the program was killed too.
    const std::optional<double> status = state.size() > 2 ? flags::to_number(state[2]) : std::nullopt;
    constexpr int kStatusAfterSigkill = 128 + 9;
    const launch::Ending ending = ending_from_status(static_cast<int>(status.value_or(kStatusAfterSigkill)));
    const capture::RunEnd end{ending.killed_by ? 0 : ending.status, ending.killed_by, interrupted_by_};
    file.append([&](capture::ChunkBuilder& chunk) { chunk.add(end); });
    return {file.path(), remove_folder_unless_used(), end};
  }

  void remove_folder() const { shell_.ask("rm -rf " + folder_, kConnectNs, Shell::Patience::kPastRequests); }

 private:
  static constexpr const char* kRecorderName = "libopscope.so";

  std::string start_script(const launch::RecordingRequest& request, const std::set<std::string>& unset) const {
    std::string script = fmt::format("exec 2>&4 4>&-\necho $$ > {}/pid\n{}", folder_, machine_.enter_directory());
    for (const std::string& name : unset) script += fmt::format("unset {}\n", name);
    for (const auto& [name, value] : request.child.variables)
      script += fmt::format("export {}={}\n", name, shell_word(value));
    script += fmt::format("export {}={}/capture\n", capture::kOutputVariable, folder_);
    for (const launch::AddedSetting& added : launch::loading_settings(fs::path(folder_) / kRecorderName, request))
      script += export_command(added);
    return script + "exec " + flags::shell_words(request.child.command);
  }

  // Returns the last answer of `kStateScript`.
  flags::Words run_to_end() {
    // Output that cannot be written here, as on a full disk, must not keep the capture away.
    int tries_for_output = 3;
    connect("run");
    for (;; connect("follow")) {
      const std::string script = close_unread_streams() + fmt::format(kIsRunning, folder_) +
                                 fmt::format(kStateScript, folder_, tries_for_output > 0);
      flags::Words state = base::split(base::trim(insist(script)), ' ');
      if (state.at(0) != "running" && state.at(0) != "unread") return state;
      tries_for_output -= state.at(0) == "unread" ? 1 : 0;
      tell_(
          "the connection was lost and is back. The program has run on, and the rest of its output follows when it "
          "ends; some lines may be missing");
    }
  }

  std::string close_unread_streams() const {
    std::string script;
    if (os::has_lost_its_reader(stdout)) script += fmt::format(kCloseScript, folder_, "output");
    if (os::has_lost_its_reader(stderr)) script += fmt::format(kCloseScript, folder_, "errors");
    return script;
  }

  // Closing a connection does not end a remote program, so a request to stop goes through another.
  void connect(const std::string& script) {
    launch::Supervised connection(shell_.command_for_file(folder_ + "/" + script), shell_.requests());
    for (std::string closed; !connection.wait(kSecondNs / 5);) {
      if (const std::string closing = close_unread_streams(); closing != closed && shell_.ask(closing + ":"))
        closed = closing;
      const int signal = shell_.requests().take();
      if (signal == 0) continue;
      interrupted_by_ = signal;
      const std::string wait_for_start = fmt::format("[ -s {0}/pid ] || sleep 2\n", folder_);
      const std::string send = signal_command(std::to_string(signal), fmt::format("$(cat {}/pid)", folder_));
      if (!shell_.ask(wait_for_start + send + "\n:", kConnectNs, Shell::Patience::kPastRequests))
        throw left_there("cannot reach the other machine to stop the program: " + shell_.last_complaint());
    }
  }

  // Tries again for a while.
  std::string insist(const std::string& script, int64_t timeout_ns = kConnectNs) const {
    for (std::optional<int64_t> first_failure_ns;; shell_.requests().wait(kSecondNs)) {
      if (std::optional<std::string> answer = shell_.ask(script, timeout_ns)) return *std::move(answer);
      if (shell_.requests().take() != 0) throw left_there("interrupted");
      if (!first_failure_ns) tell_("cannot reach the other machine; trying again for 30 s");
      first_failure_ns = first_failure_ns.value_or(launch::now_ns());
      if (launch::now_ns() - *first_failure_ns > kReconnectNs)
        throw left_there("cannot reach the other machine: " + shell_.last_complaint());
    }
  }

  void fetch(uint64_t size, launch::CaptureFile& file) {
    while (fetched_bytes_ < size) {
      const std::string read_piece = fmt::format("dd if={}/capture bs={} skip={} count=1 2>/dev/null | base64", folder_,
                                                 kPieceBytes, fetched_bytes_ / kPieceBytes);
      std::string piece = base::from_base64(insist(read_piece, kTransferNs));
      const uint64_t wanted = std::min(kPieceBytes, size - fetched_bytes_);
      if (piece.size() < wanted) throw left_there("a part of the capture did not arrive whole");
      piece.resize(wanted);
      const uint64_t size_before = fs::file_size(file.path());
      file.append_bytes(piece);
      if (file.error() != 0) {
        fs::resize_file(file.path(), size_before);
        throw left_there(fmt::format("cannot write {}: {}", file.path(), std::strerror(file.error())));
      }
      fetched_bytes_ += wanted;
    }
  }

  // Returns a warning if it stays.
  std::string remove_folder_unless_used() const {
    const std::string script =
        fmt::format("if grep -qsF {0}/ /proc/[0-9]*/maps; then echo used; else rm -rf {0}; fi", folder_);
    const std::optional<std::string> answer = shell_.ask(script, kConnectNs, Shell::Patience::kPastRequests);
    if (!answer) return fmt::format("the capture is here, but its copy in {} could not be removed", folder_);
    return answer->empty() ? ""
                           : "the command has left a process running there, which is still recorded. " + how_to_fetch();
  }

  std::string how_to_fetch() const {
    return fmt::format(
        "What it has recorded is in {0} there. To bring the rest here:\n  {1} tail -c +{2} {0}/capture >> {3}", folder_,
        shell_.prefix_line(), fetched_bytes_ + 1, shell_word(local_path_));
  }

  base::Error left_there(const std::string& cause) const {
    return base::system_failure(cause + ". The program may still be running. " + how_to_fetch());
  }

  const Machine& machine_;
  const Shell& shell_;
  std::string folder_;
  const std::function<void(std::string_view)>& tell_;
  std::string local_path_;
  uint64_t fetched_bytes_ = 0;
  int interrupted_by_ = 0;
};

}  // namespace

launch::Recorded record(const Machine& machine, const launch::RecordingRequest& request,
                        const std::set<std::string>& unset, const std::function<void(std::string_view)>& tell) {
  os::survive_closed_pipes();
  Recording recording(machine, tell);
  recording.upload(request, unset);
  std::optional<launch::CaptureFile> file;
  try {
    file.emplace(request.output, request.child.command.at(0), launch::CaptureFile::Times::kNone);
    launch::add_first_chunk(*file, request);
    if (file->error() != 0)
      throw base::system_failure(fmt::format("cannot write {}: {}", file->path(), std::strerror(file->error())));
  } catch (const std::exception&) {
    recording.remove_folder();
    throw;
  }
  return recording.run_into(*file);
}

}  // namespace opscope::remote
