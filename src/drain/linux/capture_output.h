// The capture file, as the writer appends to it.
#pragma once

#include <sys/stat.h>

#include <string>

#include "capture/wire.h"

namespace opscope::drain {

// It may live in a host, which can close descriptors that it does not know and reuse their numbers. So its descriptor
// has a high number, and is checked before each use.
class CaptureOutput {
 public:
  // The file is created with `mode` if there is none. `may_be_replaced` says that a launcher trims it meanwhile.
  CaptureOutput(std::string path, mode_t mode, bool may_be_replaced);
  ~CaptureOutput() { close(); }
  CaptureOutput(const CaptureOutput&) = delete;
  CaptureOutput& operator=(const CaptureOutput&) = delete;

  // These return 0 or an errno. EEXIST means that the file holds something other than a capture, and ESTALE that it is
  // no longer this run's.
  int open();
  int append(capture::Bytes bytes);
  void close();
  int descriptor() const { return file_; }

  // Whether the path leads to another file than the one that was last opened.
  bool is_replaced() const;
  // Goes on in the file that is at the path now, and in no later one.
  void accept_last_replacement();

  // Whether another process holds a write lock on the file, as `opscope attach` does for as long as it records.
  bool is_locked();
  // What to tell the user of an error that ends the recording.
  std::string explain(int error) const;

 private:
  bool is_still_open() const;

  std::string path_;
  mode_t mode_;
  bool may_be_replaced_;
  int file_ = -1;
  struct stat opened_ {};
};

}  // namespace opscope::drain
