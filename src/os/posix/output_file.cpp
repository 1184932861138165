#include "os/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <functional>
#include <utility>

#include "base/error.h"
#include "os/files.h"
#include "os/output_mark.h"
#include "os/posix/system_calls.h"

namespace opscope::os {
namespace {

namespace fs = std::filesystem;

// Unlike fs::canonical, this follows a link to a file that does not exist yet.
fs::path end_of_links(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int links = 0; links < kMostLinks && fs::is_symlink(path, error); ++links)
    path = path.parent_path() / fs::read_symlink(path, error);
  return path;
}

// -1 for any other path. To open these again would lose their position, and fail for a socket.
int standard_stream(std::string_view path) {
  return path == "-" || path == "/dev/stdout" ? STDOUT_FILENO : path == kStandardError ? STDERR_FILENO : -1;
}

bool can_create_beside(const fs::path& file) { return can_create_files_in(file.parent_path()); }

// A free name beside the target, under which `create` has made a file. Empty if that failed, and errno then says why.
std::string claim_name_beside(const fs::path& target, const std::function<bool(const char* name)>& create) {
  for (int number = 1;; ++number) {
    std::string name =
        fs::path(target).replace_filename(".opscope-" + std::to_string(getpid()) + "-" + std::to_string(number));
    if (create(name.c_str())) return name;
    if (errno != EEXIST) return "";
  }
}

}  // namespace

bool Destination::is_stream() const {
  std::error_code missing;
  const fs::file_status status = fs::status(path, missing);
  return standard_stream(path) >= 0 || fs::is_character_file(status) || fs::is_fifo(status) ||
         path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/");
}

std::string Destination::obstacle() const {
  if (standard_stream(path) >= 0) return "";
  struct stat info {};
  if (stat(path.c_str(), &info) != 0) {
    const bool is_free = errno == ENOENT && !path.ends_with('/') && can_create_beside(end_of_links(path));
    return is_free ? "" : cannot_write(path, errno);
  }
  if (S_ISDIR(info.st_mode)) return cannot_write(path, EISDIR);
  if (!is_stream() && !S_ISREG(info.st_mode)) return "cannot write " + path + ": it is a disk or a socket";
  if (std::string reason = !is_stream() && info.st_size > 0 ? why_worth_keeping() : ""; !reason.empty()) return reason;
  return access(path.c_str(), W_OK) == 0 ? "" : cannot_write(path, errno);
}

OutputFile::OutputFile(Destination destination) : destination_(std::move(destination)) {
  // The work since the first check may have taken hours.
  if (const std::string obstacle = destination_.obstacle(); !obstacle.empty()) throw base::usage_error(obstacle);
  const std::string& path = destination_.path;
  if (const int stream = standard_stream(path); stream >= 0) {
    file_ = fcntl(stream, F_DUPFD_CLOEXEC, 0);
  } else if (destination_.is_stream()) {
    file_ = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
  } else if (target_ = end_of_links(path); can_create_beside(target_)) {
    create_beside_target();
  } else {
    file_ = open(path.c_str(), O_RDWR | O_TRUNC | O_CLOEXEC);
    if (destination_.kind.is_private) fchmod(file_, 0600);
  }
  if (file_ < 0) fail();
}

void OutputFile::create_beside_target() {
  const mode_t widest_mode = destination_.kind.is_private ? 0600 : 0666;
  // A long export may be interrupted or killed. A file that has no name yet then vanishes by itself.
  file_ = open_unnamed_in(fs::path(target_).parent_path() / ".", widest_mode);
  is_unnamed_ = file_ >= 0;
  if (!is_unnamed_) {  // as on NFS
    unfinished_ = claim_name_beside(target_, [&](const char* name) {
      file_ = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, widest_mode);
      return file_ >= 0;
    });
  }
  if (file_ < 0) return;
  if (struct stat old{}; stat(target_.c_str(), &old) == 0) {
    // Only root may give a file away, while anyone may keep a group that they are in.
    [[maybe_unused]] const bool has_old_group =
        fchown(file_, old.st_uid, old.st_gid) == 0 || fchown(file_, static_cast<uid_t>(-1), old.st_gid) == 0;
    fchmod(file_, old.st_mode & (destination_.kind.is_private ? widest_mode : 0777));
  }
}

OutputFile::~OutputFile() {
  if (file_ >= 0) close(file_);
  if (!unfinished_.empty()) unlink(unfinished_.c_str());
}

void OutputFile::commit() {
  if (!target_.empty()) mark_as_output(file_, destination_.kind);
  if (is_unnamed_) {
    unfinished_ = claim_name_beside(target_, [&](const char* name) { return give_name(file_, name); });
    if (unfinished_.empty()) fail();
  }
  if (close(std::exchange(file_, -1)) != 0) fail();
  if (unfinished_.empty()) return;
  if (rename(unfinished_.c_str(), target_.c_str()) == 0) return unfinished_.clear();
  // A file that is mounted into a container by itself cannot be replaced.
  std::error_code error;
  if (errno != EBUSY || !fs::copy_file(unfinished_, target_, fs::copy_options::overwrite_existing, error)) fail();
}

}  // namespace opscope::os
