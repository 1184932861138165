#include "read/following.h"

#include <cerrno>
#include <chrono>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "os/files.h"
#include "read/capture/capture_reader.h"

namespace opscope::read {
namespace {

class FollowedFile {
 public:
  FollowedFile(std::string path, bool discards) : path_(std::move(path)), discards_(discards) {
    if (std::error_code error; !std::filesystem::is_regular_file(path_, error))
      throw base::system_failure(error ? error.message() : "it is not a file on a disk");
    open();
    first_size_ = size();
    std::vector<uint8_t> head(std::min(first_size_, capture::kMagic.size()));
    os::read_at(file_.get(), 0, head);
    if (!is_capture(head))
      throw base::not_my_format("only an opscope capture can be followed; `opscope report` reads other files");
  }

  // The file that was replaced is read to its end first, since the new one may begin later than that.
  capture::StoredBytes look(bool& is_replaced) {
    is_replaced = offset_ == std::exchange(offset_at_last_look_, offset_) && os::is_replaced(file_.get(), path_);
    if (is_replaced) open();
    return {size(), [file = file_](size_t offset, std::span<uint8_t> out) { os::read_at(file.get(), offset, out); }};
  }

  void done_until(size_t offset) {
    // The recorder looks at the first bytes to see that the file is a capture.
    constexpr size_t kKeptHeadBytes = 4096;
    if (discards_ && offset > offset_ && offset > kKeptHeadBytes) os::discard(file_.get(), kKeptHeadBytes, offset);
    offset_ = offset;
  }

  // Once the file grows, its chunks are seen as they come, which is surer than the clock of a network's file system.
  int64_t age_ns() const {
    if (size() != first_size_) return 0;
    std::error_code error;
    const auto written = std::filesystem::last_write_time(path_, error);
    if (error) return 0;
    const auto age = std::filesystem::file_time_type::clock::now() - written;
    return std::max<int64_t>(std::chrono::duration_cast<std::chrono::nanoseconds>(age).count(), 0);
  }

 private:
  void open() {
    std::FILE* opened = std::fopen(path_.c_str(), discards_ ? "r+b" : "rb");
    if (!opened) throw base::system_failure(std::strerror(errno));
    file_ = {opened, [](std::FILE* it) { std::fclose(it); }};
  }
  size_t size() const { return os::size_if_regular(file_.get()).value_or(0); }

  std::string path_;
  bool discards_;
  std::shared_ptr<std::FILE> file_;
  size_t first_size_ = 0;
  size_t offset_ = 0;
  size_t offset_at_last_look_ = 0;
};

}  // namespace

model::LiveSource follow_file(const std::string& path, const FollowOptions& options) {
  const std::string context = "cannot follow " + path;
  try {
    const auto file = std::make_shared<FollowedFile>(path, options.discards);
    return live_capture_source({[file](bool& is_replaced) { return file->look(is_replaced); },
                                [file](size_t offset) { file->done_until(offset); }, [file] { return file->age_ns(); }},
                               options.look_back_ns, context);
  } catch (const base::Error& error) {
    throw error.within(context);
  }
}

}  // namespace opscope::read
