#include "launch/capture_file.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "capture/chunk_records.h"
#include "os/process.h"

namespace opscope::launch {

namespace fs = std::filesystem;

CaptureFile::CaptureFile(const os::Destination& output, const std::string& program, Times times)
    : path_(output.path), is_private_(output.kind.is_private), times_(times) {
  if (output.path.empty()) {
    const std::string stem(base::program_name_of(program));
    create_new(stem);
    std::error_code ignored;
    if (error_ != 0) create_new((fs::temp_directory_path(ignored) / stem).string());
  } else if (output.is_stream()) {
    open_to_append(output.path);
  } else {
    to_replace_ = output;
  }
  if (error_ != 0 && !os::is_out_of_space(error_)) {
    throw base::system_failure("cannot create " + path_ + ": " + std::strerror(error_) + "; name another file with -o");
  }
}

CaptureFile::~CaptureFile() {
  if (file_ >= 0) os::close_file(file_);
}

void CaptureFile::append(const std::function<void(capture::ChunkBuilder&)>& fill) {
  if (error_ != 0) return;
  const bool is_timed = times_ == Times::kOwn;
  capture::ChunkBuilder chunk;
  chunk.add(capture::ChunkInfo{capture::kLauncherKey, os::process_id(), 0, chunks_++,
                               is_timed ? start_ns_ : capture::kNoOriginNs, 0, is_timed ? now_ns() : 0, 0});
  fill(chunk);
  const capture::Bytes bytes = chunk.finish();
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (to_replace_) return replace_with(text);
  append_bytes(text);
}

void CaptureFile::append_bytes(std::string_view bytes) {
  if (error_ == 0) error_ = os::write_all(file_, bytes);
}

void CaptureFile::replace_with(std::string_view first_chunk) try {
  if (const auto output = std::exchange(to_replace_, std::nullopt)) output->write(first_chunk);
  reopen();
} catch (const os::WriteError& failure) {
  if (!os::is_out_of_space(error_ = failure.number)) throw;
}

void CaptureFile::reopen() {
  if (file_ >= 0) os::close_file(file_);
  open_to_append(std::string(path_));
}

void CaptureFile::open_to_append(const std::string& path, bool must_be_new) {
  path_ = path;
  file_ = os::open_to_append(path, {is_private_, must_be_new});
  error_ = file_ < 0 ? errno : os::is_pipe_or_terminal(file_) ? ESPIPE : 0;
}

void CaptureFile::create_new(const std::string& stem) {
  open_to_append(stem + ".opscope", true);
  for (int number = 2; error_ == EEXIST; ++number)
    open_to_append(stem + "-" + std::to_string(number) + ".opscope", true);
}

void add_run_facts(capture::ChunkBuilder& chunk, const std::vector<std::string>& stored_command,
                   const std::vector<std::string>& roofs) {
  constexpr size_t kMaxStoredArguments = 256;
  chunk.add(capture::Property{capture::property::kRedaction, capture::property::kRedactedByList});
  for (const std::string& argument :
       std::span(stored_command).first(std::min(stored_command.size(), kMaxStoredArguments)))
    chunk.add(capture::Property{capture::property::kArgument, argument});
  for (const std::string& roof : roofs) chunk.add(capture::Property{capture::property::kRoof, roof});
  chunk.add(capture::Property{capture::property::kVersion, OPSCOPE_VERSION});
}

void append_roofs(const std::string& path, const std::vector<std::string>& roofs) {
  CaptureFile(path).append([&](capture::ChunkBuilder& chunk) {
    for (const std::string& roof : roofs) chunk.add(capture::Property{capture::property::kRoof, roof});
  });
}

}  // namespace opscope::launch
