#include "launch/capture_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "capture/chunk_records.h"
#include "capture/redact.h"

namespace opscope::launch {

namespace fs = std::filesystem;

CaptureFile::CaptureFile(const std::string& output, const std::string& program) {
  if (!output.empty()) {
    create(output, O_TRUNC);
  } else {
    create_new(fs::path(program).filename().string());
    std::error_code ignored;
    if (error_ != 0) create_new((fs::temp_directory_path(ignored) / fs::path(program).filename()).string());
  }
  const bool is_out_of_space = error_ == ENOSPC || error_ == EDQUOT || error_ == EFBIG;
  if (error_ != 0 && !is_out_of_space) {
    throw std::runtime_error("cannot create " + path_ + ": " + std::strerror(error_) + "; name another file with -o");
  }
}

CaptureFile::~CaptureFile() {
  if (file_ >= 0) close(file_);
}

void CaptureFile::append(const std::function<void(capture::ChunkBuilder&)>& fill) {
  if (error_ != 0) return;
  capture::ChunkBuilder chunk;
  chunk.add(capture::ChunkInfo{capture::kLauncherKey, static_cast<uint32_t>(getpid()), 0, chunks_++, start_ns_, 0,
                               timed_ ? now_ns() : 0, 0});
  fill(chunk);
  const capture::Bytes bytes = chunk.finish();
  const auto previous_handler = std::signal(SIGXFSZ, SIG_IGN);
  const ssize_t written = write(file_, bytes.data(), bytes.size());
  if (written != static_cast<ssize_t>(bytes.size())) error_ = written < 0 ? errno : ENOSPC;
  std::signal(SIGXFSZ, previous_handler);
}

void CaptureFile::reopen() {
  close(file_);
  create(std::string(path_), 0);
}

void CaptureFile::lend_to(uid_t user) const {
  struct flock lock {};
  lock.l_type = F_WRLCK;
  if ((user != geteuid() && fchown(file_, user, static_cast<gid_t>(-1)) != 0) || fcntl(file_, F_SETLK, &lock) != 0)
    throw std::runtime_error("cannot hand " + path_ + " over: " + std::strerror(errno) +
                             "; name a file on a local disk with -o");
}

void CaptureFile::create(const std::string& path, int flags) {
  path_ = path;
  // O_NONBLOCK, because opening a pipe that nobody reads would wait for ever.
  file_ = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK | flags, 0666);
  error_ = file_ < 0 ? errno : 0;
  struct stat info {};
  if (file_ >= 0 && fstat(file_, &info) == 0 && (S_ISFIFO(info.st_mode) || isatty(file_))) error_ = ESPIPE;
}

void CaptureFile::create_new(const std::string& stem) {
  create(stem + ".opscope", O_EXCL);
  for (int number = 2; error_ == EEXIST; ++number) create(stem + "-" + std::to_string(number) + ".opscope", O_EXCL);
}

void add_run_facts(capture::ChunkBuilder& chunk, const std::vector<std::string>& command,
                   const std::vector<std::string>& roofs) {
  constexpr size_t kMaxStoredArguments = 256;
  std::vector<std::string> stored = capture::redact_command(command);
  stored.resize(std::min(stored.size(), kMaxStoredArguments));
  for (const std::string& argument : stored) chunk.add(capture::Property{capture::property::kArgument, argument});
  for (const std::string& roof : roofs) chunk.add(capture::Property{capture::property::kRoof, roof});
  chunk.add(capture::Property{capture::property::kVersion, OPSCOPE_VERSION});
}

}  // namespace opscope::launch
