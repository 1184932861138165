#include "launch/linux/writer_process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "capture/frameworks.h"
#include "drain/linux/region_file.h"
#include "drain/writer.h"
#include "launch/helper_process.h"
#include "launch/linux/observer_process.h"
#include "launch/linux/trimmer.h"
#include "os/output_file.h"

namespace opscope::launch {
namespace {

constexpr char kWriterEnds = 'e';
constexpr char kWriterStays = 's';

// The writer is a fork of the launcher, but outlives it, so it looks after the capture's length from then on.
class OrphanedCapture {
 public:
  OrphanedCapture(const WriterSetup& setup, drain::CaptureOutput& output) : setup_(setup), output_(output) {}

  void trim_if_due(bool is_last) {
    if (!setup_.keep_ns) return;
    if (due_ns_ == 0) output_.accept_last_replacement();
    if ((drain::monotonic_ns() < due_ns_ && !is_last) || output_.is_replaced()) return;
    trim_capture(setup_.capture_path, *setup_.keep_ns, is_last ? 0 : kShareWorthCopying);
    output_.accept_last_replacement();
    due_ns_ = drain::monotonic_ns() + trim_period_ms_for(*setup_.keep_ns) * 1'000'000;
  }

 private:
  const WriterSetup& setup_;
  drain::CaptureOutput& output_;
  int64_t due_ns_ = 0;
};

[[noreturn]] void run_writer(const WriterSetup& setup, pid_t launcher, drain::Region& region, int region_file,
                             drain::CaptureOutput& output, int answers) {
  close_all_but({region_file, answers, output.descriptor(), STDERR_FILENO});
  stand_apart("capture-writer");
  [[maybe_unused]] const int stays = chdir("/");
  drain::Writer writer(region, [&](capture::Bytes chunk) { return output.append(chunk); });
  OrphanedCapture orphaned(setup, output);
  SizeLimiter limiter(setup.size_limit);
  std::optional<ObserverProcess> observer;
  writer.on_process = [&](const drain::ProcessSetup& process) {
    if (process.pid_for_writer == 0) return;
    if (setup.observer.on_process) setup.observer.on_process(process.pid_for_writer, process.key());
    if (setup.observer.watch && !observer) observer.emplace(setup.observer, region, region_file);
  };
  bool has_stderr = true;
  for (bool has_warned = false;; writer.wait()) {
    const bool launcher_is_gone = getppid() != launcher;
    const bool launcher_is_done = region.command_has_ended.load() || launcher_is_gone;
    const bool is_unused = launcher_is_done && drain::close_region_if_unused(region_file);
    writer.flush(observer ? observer->receive() : std::vector<drain::Observed>());
    if (launcher_is_gone && writer.error() == 0) orphaned.trim_if_due(is_unused);
    if (launcher_is_done && has_stderr) limiter.finish();
    if (!launcher_is_done || (!has_stderr && !is_unused)) limiter.look_at(output.descriptor());
    if (writer.error() != 0 && has_stderr && !std::exchange(has_warned, true))
      os::write_all(STDERR_FILENO, "opscope: " + output.explain(writer.error()) + "\n");
    if (is_unused) break;
    if (launcher_is_done && std::exchange(has_stderr, false)) {
      close(STDERR_FILENO);
      os::write_all(answers, {&kWriterStays, 1});
      close(std::exchange(answers, -1));
    }
  }
  writer.stop();
  observer.reset();
  limiter.finish();
  os::write_all(answers, {&kWriterEnds, 1});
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

WriterProcess::WriterProcess(const WriterSetup& setup, drain::CaptureOutput& output) {
  const auto previous_handler = std::signal(SIGXFSZ, SIG_IGN);
  const int region_file = above_standard_streams(drain::create_region_file());
  std::signal(SIGXFSZ, previous_handler);
  if (region_file < 0) return;
  region_ = drain::map_region(region_file, sizeof(drain::Region));
  hold_on_region_ =
      above_standard_streams(drain::open_region_as_user(drain::region_address(region_file, getpid()).c_str()));
  std::array<int, 2> pipe_ends{};
  if (region_ && hold_on_region_ >= 0 && output.open() == 0 && region_->capture_path.publish_text(setup.capture_path) &&
      pipe2(pipe_ends.data(), O_CLOEXEC) == 0) {
    for (int& end : pipe_ends) end = above_standard_streams(end);
    region_->more_settings.publish_text(setup.more_settings);
    region_->start_signal.publish_text(setup.start_signal);
    region_->writer_seen_ns.store(drain::monotonic_ns());
    const pid_t launcher = getpid();
    pid_ = fork();
    if (pid_ == 0) run_writer(setup, launcher, *region_, region_file, output, pipe_ends[1]);
    if (pid_ > 0) region_address_ = drain::region_address(region_file, pid_);
    close(pipe_ends[1]);
    answers_ = pipe_ends[0];
  }
  output.close();
  close(region_file);
}

std::vector<std::string_view> WriterProcess::loaded_frameworks() const {
  std::vector<std::string_view> names;
  for (size_t index = 0; region_ && index < capture::kFrameworks.size(); ++index) {
    if (region_->loaded_frameworks.load() >> index & 1) names.push_back(capture::kFrameworks[index].name);
  }
  return names;
}

bool WriterProcess::finish() {
  if (hold_on_region_ >= 0) close(std::exchange(hold_on_region_, -1));
  const pid_t writer = std::exchange(pid_, -1);
  if (writer <= 0) return true;
  region_->command_has_ended.store(true);
  region_->wake_writer();
  kill(writer, SIGCONT);
  char answer = 0;
  while (read(answers_, &answer, 1) < 0 && errno == EINTR) {
  }
  if (answer != kWriterStays) waitpid(writer, nullptr, 0);
  return answer != 0;
}

WriterProcess::~WriterProcess() {
  finish();
  if (answers_ >= 0) close(answers_);
  if (region_) munmap(region_, sizeof *region_);
}

}  // namespace opscope::launch
