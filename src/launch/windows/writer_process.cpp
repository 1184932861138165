#include "launch/windows/writer_process.h"

#include <cerrno>
#include <filesystem>
#include <random>
#include <system_error>

#include "base/windows_command_line.h"
#include "drain/windows/named_region.h"
#include "drain/writer.h"
#include "launch/recording.h"
#include "os/descriptors.h"
#include "os/process.h"
#include "os/windows/opening.h"
#include "os/windows/text.h"

namespace opscope::launch {
namespace {

constexpr const char* kWriterCommand = "capture-writer";

std::string new_region_name() {
  std::random_device random;
  return "Local\\opscope-" + std::to_string(GetCurrentProcessId()) + "-" + std::to_string(random()) +
         std::to_string(random());
}

base::Error cannot(const std::string& action) {
  return base::system_failure("cannot " + action + ": " +
                              std::system_category().message(static_cast<int>(GetLastError())));
}

void write_until_unused(drain::Region& region, const std::string& name) {
  const int file = os::open_to_append(std::string(region.capture_path.text()), {});
  const int open_error = file < 0 ? errno : 0;
  drain::Writer writer(region, [&](capture::Bytes chunk) {
    if (chunk.empty() || open_error != 0) return chunk.empty() ? ENOMEM : open_error;
    return os::write_all(file, {reinterpret_cast<const char*>(chunk.data()), chunk.size()});
  });
  for (bool is_unused = false; !is_unused;) {
    const bool command_has_ended = region.command_has_ended.load();
    is_unused = !drain::has_users(name);
    writer.flush();
    region.writer_error.store(writer.error());
    // Windows would not let the launcher's caller delete the folder of a file that is still open.
    if (is_unused && file >= 0) os::close_file(file);
    if (is_unused) writer.stop();
    if (command_has_ended || is_unused) region.writer_has_caught_up.store(true);
    if (!is_unused) writer.wait();
  }
}

}  // namespace

WriterProcess::WriterProcess(const std::string& capture_path, const std::string& more_settings,
                             const std::string& start_signal)
    : region_name_(new_region_name()), region_(drain::create_region(region_name_)) {
  if (region_) use_of_region_ = drain::become_user_of(region_name_);
  if (!use_of_region_) throw cannot("set memory aside for the recording");
  if (!region_->capture_path.publish_text(capture_path)) throw base::usage_error("the capture's path is too long");
  region_->more_settings.publish_text(more_settings);
  region_->start_signal.publish_text(start_signal);
  region_->writer_seen_ns.store(drain::monotonic_ns());

  const std::filesystem::path self = os::own_program();
  std::wstring line = os::widen(base::join_command_line({self.string(), kWriterCommand, region_name_}));
  STARTUPINFOW start_up{};
  start_up.cb = sizeof start_up;
  start_up.dwFlags = STARTF_USESTDHANDLES;
  PROCESS_INFORMATION created{};
  // It inherits no handle, since whoever reads a pipe of this process would wait for it to end.
  if (!CreateProcessW(self.c_str(), line.data(), nullptr, nullptr, FALSE, DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP,
                      nullptr, self.parent_path().c_str(), &start_up, &created))
    throw cannot("start the process that writes the capture");
  CloseHandle(created.hThread);
  process_ = os::own(created.hProcess);
}

bool WriterProcess::finish() {
  use_of_region_.reset();
  region_->command_has_ended.store(true);
  region_->wake_writer();
  while (!region_->writer_has_caught_up.load() && WaitForSingleObject(process_.get(), 1) == WAIT_TIMEOUT) {
  }
  return region_->writer_has_caught_up.load();
}

bool serve_as_writer(const std::vector<std::string>& arguments) {
  if (arguments.size() != 2 || arguments[0] != kWriterCommand) return false;
  if (drain::Region* region = drain::open_region(arguments[1])) write_until_unused(*region, arguments[1]);
  return true;
}

}  // namespace opscope::launch
