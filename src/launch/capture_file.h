// The capture file, as far as the launcher writes it: the first chunk and the last.
#pragma once

#include <sys/types.h>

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
  // Adds to one that exists, in chunks with no time of their own, so that the run does not seem longer.
  explicit CaptureFile(const std::string& path) : timed_(false) { open_to_append(path, 0); }
  // With an empty path, it gets a new name after the program. Otherwise the first chunk takes the place of what is
  // there. Both this and that first `append` throw, unless only space is lacking.
  CaptureFile(const os::Destination& output, const std::string& program);
  ~CaptureFile();
  CaptureFile(const CaptureFile&) = delete;
  CaptureFile& operator=(const CaptureFile&) = delete;

  void append(const std::function<void(capture::ChunkBuilder&)>& fill);
  // After the file has been replaced.
  void reopen();
  // Lets that user's process append, and locks the file: its recorder goes on for as long as this lives.
  void lend_to(uid_t user) const;

  const std::string& path() const { return path_; }
  int descriptor() const { return file_; }
  int error() const { return error_; }

 private:
  void open_to_append(const std::string& path, int flags);
  void create_new(const std::string& stem);
  void replace_with(std::string_view first_chunk);

  std::string path_;
  std::optional<os::Destination> to_replace_;
  mode_t mode_ = 0666;
  bool timed_ = true;
  int file_ = -1;
  int error_ = 0;
  uint32_t chunks_ = 0;
  int64_t start_ns_ = now_ns();
};

// `stored_command` is already redacted.
void add_run_facts(capture::ChunkBuilder& chunk, const std::vector<std::string>& stored_command,
                   const std::vector<std::string>& roofs);

}  // namespace opscope::launch
