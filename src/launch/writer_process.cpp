#include "launch/writer_process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <utility>

#include "base/output_file.h"
#include "drain/region_file.h"
#include "drain/writer.h"

namespace opscope::launch {
namespace {

constexpr char kWriterEnds = 'e';

// Whoever reads a pipe that this process has inherited would wait for it to end.
void close_all_but(std::initializer_list<int> kept) {
  std::vector<int> open_files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error))
    open_files.push_back(std::stoi(entry.path().filename()));
  for (const int file : open_files) {
    if (std::ranges::count(kept, file) == 0) close(file);
  }
}

void stand_apart() {
  setsid();
  // So that `pkill opscope` ends the launcher and not the recording.
  prctl(PR_SET_NAME, "capture-writer");
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  [[maybe_unused]] const int stays = chdir("/");
}

[[noreturn]] void run_writer(drain::Region& region, int region_file, drain::CaptureOutput& output, int answers) {
  const pid_t launcher = getppid();
  close_all_but({region_file, answers, output.descriptor(), STDERR_FILENO});
  stand_apart();
  drain::Writer writer(region, [&](capture::Bytes chunk) { return output.append(chunk); });
  bool has_stderr = true;
  for (bool has_warned = false;; writer.wait()) {
    const bool launcher_is_done = region.command_has_ended.load() || getppid() != launcher;
    const bool is_unused = launcher_is_done && drain::close_region_if_unused(region_file);
    writer.flush();
    if (writer.error() != 0 && has_stderr && !std::exchange(has_warned, true))
      base::write_all(STDERR_FILENO, "opscope: " + output.explain(writer.error()) + "\n");
    if (is_unused) break;
    if (launcher_is_done && std::exchange(has_stderr, false)) {
      close(STDERR_FILENO);
      close(std::exchange(answers, -1));
    }
  }
  writer.stop();
  base::write_all(answers, {&kWriterEnds, 1});
  _exit(0);
}

// A launcher may have been started with stdin, stdout or stderr closed.
int above_standard_streams(int file) {
  if (file < 0 || file > STDERR_FILENO) return file;
  const int moved = fcntl(file, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(file);
  return moved;
}

}  // namespace

WriterProcess::WriterProcess(const std::string& capture_path, drain::CaptureOutput& output,
                             std::string_view more_settings) {
  const auto previous_handler = std::signal(SIGXFSZ, SIG_IGN);
  const int region_file = above_standard_streams(drain::create_region_file());
  std::signal(SIGXFSZ, previous_handler);
  if (region_file < 0) return;
  region_ = drain::map_region(region_file);
  hold_on_region_ =
      above_standard_streams(drain::open_region_as_user(drain::region_address(region_file, getpid()).c_str()));
  std::array<int, 2> pipe_ends{};
  if (region_ && hold_on_region_ >= 0 && output.open() == 0 && region_->capture_path.publish_text(capture_path) &&
      pipe2(pipe_ends.data(), O_CLOEXEC) == 0) {
    for (int& end : pipe_ends) end = above_standard_streams(end);
    region_->more_settings.publish_text(more_settings);
    region_->writer_seen_ns.store(drain::monotonic_ns());
    pid_ = fork();
    if (pid_ == 0) run_writer(*region_, region_file, output, pipe_ends[1]);
    if (pid_ > 0) region_address_ = drain::region_address(region_file, pid_);
    close(pipe_ends[1]);
    answers_ = pipe_ends[0];
  }
  output.close();
  close(region_file);
}

WriterProcess::~WriterProcess() {
  if (hold_on_region_ >= 0) close(hold_on_region_);
  if (pid_ > 0) {
    region_->command_has_ended.store(true);
    region_->wake_writer();
    char answer = 0;
    while (read(answers_, &answer, 1) < 0 && errno == EINTR) {
    }
    waitpid(pid_, nullptr, answer == kWriterEnds ? 0 : WNOHANG);
  }
  if (answers_ >= 0) close(answers_);
  if (region_) munmap(region_, sizeof *region_);
}

}  // namespace opscope::launch
