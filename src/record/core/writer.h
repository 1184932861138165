// The thread that moves records from the pool to the capture file.
#pragma once

#include <semaphore.h>

#include <string>
#include <utility>
#include <vector>

#include "capture/chunk.h"
#include "record/core/block_pool.h"
#include "record/core/window.h"

namespace opscope::record {

// Prints one line to stderr, for failures that the capture itself cannot carry.
void warn(std::string_view text);

class Writer {
 public:
  struct Setup {
    const char* path;
    BlockPool* pool;
    std::atomic<uint32_t>* segment;  // which the writer advances
    void (*before_flush)();
  };

  // It lives as long as the process.
  explicit Writer(const Setup& setup);

  // Returns false if the thread cannot be started. If `when_done` is given, the thread calls it and ends once the
  // window has closed, and may then be started again.
  bool start(const Window& window, void (*when_done)());

  void wake() { sem_post(&wake_); }
  void flush_and_wait();
  void flush_and_mark_end(int status);

 private:
  void run();
  void announce_start();
  void flush(bool ending, bool closing);
  void open_chunk(uint32_t segment);
  void write_chunk();

  Setup setup_;
  Window window_;
  void (*when_done_)() = nullptr;
  capture::ChunkBuilder chunk_;
  capture::ChunkInfo info_;
  std::vector<std::pair<std::string_view, std::string>> properties_;
  int64_t segment_length_ns_;
  int64_t segment_start_ns_;
  size_t segment_bytes_ = 0;
  uint32_t segments_described_ = 0;
  bool may_be_replaced_;
  bool failed_ = false;
  sem_t wake_{};
  std::atomic<int> end_status_ = 0;
  std::atomic<bool> ending_ = false;
  std::atomic<uint32_t> flushes_asked_ = 0;
  std::atomic<uint32_t> flushes_done_ = 0;
};

}  // namespace opscope::record
