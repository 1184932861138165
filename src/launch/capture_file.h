// The capture file, as far as the launcher writes it: the first chunk and the last.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "capture/chunk.h"
#include "launch/supervised.h"

namespace opscope::launch {

class CaptureFile {
 public:
  // Adds to one that exists, in chunks with no time of their own, so that the run does not seem longer.
  explicit CaptureFile(const std::string& path) : timed_(false) { create(path, 0); }
  // With no `output`, it gets a new name after the program. Throws std::runtime_error unless only space is lacking.
  CaptureFile(const std::string& output, const std::string& program);
  ~CaptureFile();
  CaptureFile(const CaptureFile&) = delete;
  CaptureFile& operator=(const CaptureFile&) = delete;

  void append(const std::function<void(capture::ChunkBuilder&)>& fill);
  // After the file has been replaced.
  void reopen();
  // Lets that user's process append, and locks the file: its recorder goes on for as long as this lives.
  void lend_to(uid_t user) const;

  const std::string& path() const { return path_; }
  int error() const { return error_; }

 private:
  void create(const std::string& path, int flags);
  void create_new(const std::string& stem);

  std::string path_;
  bool timed_ = true;
  int file_ = -1;
  int error_ = 0;
  uint32_t chunks_ = 0;
  int64_t start_ns_ = now_ns();
};

void add_run_facts(capture::ChunkBuilder& chunk, const std::vector<std::string>& command,
                   const std::vector<std::string>& roofs);

}  // namespace opscope::launch
