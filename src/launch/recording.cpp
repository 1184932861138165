#include "launch/recording.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <optional>
#include <utility>

#include "capture/chunk.h"
#include "capture/redact.h"
#include "capture/settings.h"

namespace opscope::launch {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDataFolder = "share";  // beside the recorder
constexpr size_t kMaxStoredArguments = 256;

int64_t monotonic_ns() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

bool is_out_of_space(int error) { return error == ENOSPC || error == EDQUOT || error == EFBIG; }

fs::path find_recorder() {
  std::error_code ignored;
  const fs::path here = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  const char* chosen = std::getenv("OPSCOPE_RECORDER");
  const auto candidates = chosen
                              ? std::vector<fs::path>{chosen}
                              : std::vector{here / "libopscope.so", here / OPSCOPE_RECORDER_FROM_BIN / "libopscope.so"};
  for (const fs::path& candidate : candidates) {
    if (fs::is_regular_file(candidate, ignored)) return fs::canonical(candidate);
  }
  throw std::runtime_error("cannot find the recorder at " + candidates.back().lexically_normal().string() +
                           "; install opscope again, or set OPSCOPE_RECORDER to the path of libopscope.so");
}

// The capture file, as far as the launcher writes it: the first chunk and the last.
class CaptureFile {
 public:
  // Adds to one that exists, in chunks with no time of their own, so that the run does not seem longer.
  explicit CaptureFile(const std::string& path) : timed_(false) { create(path, 0); }

  CaptureFile(const std::string& output, const std::string& program) {
    if (!output.empty()) {
      create(output, O_TRUNC);
    } else {
      create_new(fs::path(program).filename().string());
      std::error_code ignored;
      if (error_ != 0) create_new((fs::temp_directory_path(ignored) / fs::path(program).filename()).string());
    }
    if (error_ != 0 && !is_out_of_space(error_)) {
      throw std::runtime_error("cannot create " + path_ + ": " + std::strerror(error_) + "; name another file with -o");
    }
  }
  ~CaptureFile() {
    if (file_ >= 0) close(file_);
  }
  CaptureFile(const CaptureFile&) = delete;
  CaptureFile& operator=(const CaptureFile&) = delete;

  template <class Fill>
  void append(Fill fill) {
    if (error_ != 0) return;
    capture::ChunkBuilder chunk;
    chunk.add(capture::ChunkInfo{capture::kLauncherKey, static_cast<uint32_t>(getpid()), 0, chunks_++, start_ns_, 0,
                                 timed_ ? monotonic_ns() : 0, 0});
    fill(chunk);
    const capture::Bytes bytes = chunk.finish();
    const auto previous_handler = std::signal(SIGXFSZ, SIG_IGN);
    const ssize_t written = write(file_, bytes.data(), bytes.size());
    if (written != static_cast<ssize_t>(bytes.size())) error_ = written < 0 ? errno : ENOSPC;
    std::signal(SIGXFSZ, previous_handler);
  }

  const std::string& path() const { return path_; }
  int error() const { return error_; }

 private:
  void create(const std::string& path, int flags) {
    path_ = path;
    // O_NONBLOCK, because opening a pipe that nobody reads would wait for ever.
    file_ = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK | flags, 0666);
    error_ = file_ < 0 ? errno : 0;
    struct stat info {};
    if (file_ >= 0 && fstat(file_, &info) == 0 && (S_ISFIFO(info.st_mode) || isatty(file_))) error_ = ESPIPE;
  }
  void create_new(const std::string& stem) {
    create(stem + ".opscope", O_EXCL);
    for (int number = 2; error_ == EEXIST; ++number) create(stem + "-" + std::to_string(number) + ".opscope", O_EXCL);
  }

  std::string path_;
  bool timed_ = true;
  int file_ = -1;
  int error_ = 0;
  uint32_t chunks_ = 0;
  int64_t start_ns_ = monotonic_ns();
};

// Overwriting the program's own model or prompt is never what -o meant.
void refuse_to_replace_input(const RecordingRequest& request) {
  for (const std::string& argument : request.child.command) {
    std::error_code ignored;
    if (fs::is_regular_file(request.output, ignored) && fs::equivalent(request.output, argument, ignored)) {
      throw std::runtime_error("-o " + request.output + " would overwrite a file that the command uses; name another");
    }
  }
}

// Every version of Vulkan's loader looks for implicit layers under these folders, and puts them nearest the program.
void enable_vulkan_layer(Child& child, const fs::path& recorder) {
  const auto mode = child.variables.find(capture::kGpuModeVariable);
  if (mode != child.variables.end() && mode->second == "off") return;
  const char* folders = std::getenv("XDG_DATA_DIRS");
  child.variables["XDG_DATA_DIRS"] = std::string(folders && *folders ? folders : "/usr/local/share:/usr/share") + ":" +
                                     (recorder.parent_path() / kDataFolder).string();
  child.variables[capture::kVulkanVariable] = "1";
}

}  // namespace

Recorded record(RecordingRequest request) {
  Child& child = request.child;
  check_program(child.command.at(0));
  refuse_to_replace_input(request);
  fs::path recorder = find_recorder();
  // The loader splits LD_PRELOAD at these, and knows no way to quote them.
  std::optional<TemporaryDirectory> alias;
  if (recorder.string().find_first_of(" :$") != std::string::npos) {
    const fs::path link = fs::path(alias.emplace().path()) / recorder.filename();
    fs::create_symlink(recorder.parent_path() / kDataFolder, link.parent_path() / kDataFolder);
    fs::create_symlink(std::exchange(recorder, link), link);
  }

  CaptureFile file(request.output, child.command[0]);
  file.append([&](capture::ChunkBuilder& chunk) {
    std::vector<std::string> command = capture::redact_command(child.command);
    command.resize(std::min(command.size(), kMaxStoredArguments));
    for (const std::string& argument : command) chunk.add(capture::Property{capture::property::kArgument, argument});
    for (const std::string& variable : request.variables)
      chunk.add(capture::Property{capture::property::kVariable, variable});
    for (const std::string& roof : request.roofs) chunk.add(capture::Property{capture::property::kRoof, roof});
    chunk.add(capture::Property{capture::property::kVersion, OPSCOPE_VERSION});
  });
  if (file.error() != 0) {
    return {"",
            "cannot write " + file.path() + " (" + std::strerror(file.error()) +
                "), so the program ran without being recorded",
            run_to_end(child)};
  }

  // The user's own libraries stay first: a sanitizer's runtime insists on that.
  const char* preloaded = std::getenv("LD_PRELOAD");
  child.variables["LD_PRELOAD"] = (preloaded && *preloaded ? std::string(preloaded) + ":" : "") + recorder.string();
  child.variables[capture::kOutputVariable] = fs::absolute(file.path()).string();
  enable_vulkan_layer(child, recorder);
  const capture::RunEnd end = run_to_end(child);
  file.append([&](capture::ChunkBuilder& chunk) { chunk.add(end); });
  return {file.path(), "", end};
}

void append_roofs(const std::string& path, const std::vector<std::string>& roofs) {
  CaptureFile(path).append([&](capture::ChunkBuilder& chunk) {
    for (const std::string& roof : roofs) chunk.add(capture::Property{capture::property::kRoof, roof});
  });
}

TemporaryDirectory::TemporaryDirectory() : path_((fs::temp_directory_path() / "opscope-XXXXXX").string()) {
  if (!mkdtemp(path_.data()))
    throw std::runtime_error("cannot create " + path_ + ": " + std::strerror(errno) + "; set TMPDIR");
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace opscope::launch
