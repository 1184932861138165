// Files in another process's memory, for a process that cannot see this one's files, as in a container.
#pragma once

#include <optional>

#include "launch/linux/borrowed_thread.h"

namespace opscope::launch {

// A memfd that the process holds open for as long as this lives. It needs no folder that can be written or executed.
class MemoryFile {
 public:
  MemoryFile(pid_t pid, BorrowedThread& thread, const std::string& name);
  ~MemoryFile();
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  std::string path_inside() const;
  std::string path_outside() const;

  // From outside: the one that has this name, if the process holds one.
  static std::optional<std::string> find(pid_t pid, const std::string& name);

 private:
  pid_t pid_;
  BorrowedThread& thread_;
  uint64_t system_call_;
  int descriptor_ = -1;
};

// Moves what a recorder appends to such a file into the real capture, and frees its memory.
class CaptureRelay {
 public:
  // Locks the memory file, which lets the recorder go on.
  CaptureRelay(const std::string& memory_path, const std::string& capture_path);
  ~CaptureRelay();
  CaptureRelay(const CaptureRelay&) = delete;
  CaptureRelay& operator=(const CaptureRelay&) = delete;

  // Returns the errno with which writing the capture has failed, or 0.
  int move_new_bytes();
  void unlock() const;

 private:
  int from_;
  int to_;
  size_t offset_ = 0;
  int error_ = 0;
};

}  // namespace opscope::launch
