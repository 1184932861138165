// The capture file, as far as the launcher writes it: the first chunk and the last.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "capture/chunk.h"
#include "launch/supervised.h"
#include "os/output_file.h"

namespace opscope::launch {

class CaptureFile {
 public:
  // Chunks have no time if they are added after the run, or if it is on another machine, whose clock is not this one's.
  enum class Times : uint8_t { kOwn, kNone };

  // Adds to one that exists.
  explicit CaptureFile(const std::string& path) : times_(Times::kNone) { open_to_append(path); }
  // With an empty path, it gets a new name after the program. Otherwise the first chunk takes the place of what is
  // there. Both this and that first `append` throw, unless only space is lacking.
  CaptureFile(const os::Destination& output, const std::string& program, Times times = Times::kOwn);
  ~CaptureFile();
  CaptureFile(const CaptureFile&) = delete;
  CaptureFile& operator=(const CaptureFile&) = delete;

  void append(const std::function<void(capture::ChunkBuilder&)>& fill);
  // Of chunks that a recorder has written elsewhere.
  void append_bytes(std::string_view bytes);
  void set_times(Times times) { times_ = times; }
  // After the file has been replaced.
  void reopen();

  const std::string& path() const { return path_; }
  int descriptor() const { return file_; }
  int error() const { return error_; }

 private:
  void open_to_append(const std::string& path, bool must_be_new = false);
  void create_new(const std::string& stem);
  void replace_with(std::string_view first_chunk);

  std::string path_;
  std::optional<os::Destination> to_replace_;
  bool is_private_ = false;
  Times times_;
  int file_ = -1;
  int error_ = 0;
  uint32_t chunks_ = 0;
  int64_t start_ns_ = now_ns();
};

// `stored_command` is already redacted.
void add_run_facts(capture::ChunkBuilder& chunk, const std::vector<std::string>& stored_command,
                   const std::vector<std::string>& roofs);

// Adds roofs to a capture that was just recorded. A full disk leaves it as it was.
void append_roofs(const std::string& path, const std::vector<std::string>& roofs);

}  // namespace opscope::launch
