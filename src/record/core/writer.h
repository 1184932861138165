// The thread that moves records from the pool to the capture file.
#pragma once

#include <semaphore.h>

#include <string>
#include <utility>
#include <vector>

#include "capture/chunk.h"
#include "record/core/block_pool.h"

namespace opscope::record {

// Prints one line to stderr, for failures that the capture itself cannot carry.
void warn(std::string_view text);

class Writer {
 public:
  struct Setup {
    const char* path;
    BlockPool* pool;
    std::atomic<uint32_t>* segment;  // which the writer advances
    std::atomic<bool>* recording;    // which it clears when the file takes no more
    void (*before_flush)();
  };

  // Null if the thread cannot be started. The writer lives as long as the process.
  static Writer* start(const Setup& setup);

  void wake() { sem_post(&wake_); }
  void flush_and_wait();
  void flush_and_mark_end(int status);

 private:
  explicit Writer(const Setup& setup);
  void run();
  void flush(bool ending);
  void open_chunk(uint32_t segment);
  void write_chunk();

  Setup setup_;
  capture::ChunkBuilder chunk_;
  capture::ChunkInfo info_;
  std::vector<std::pair<std::string_view, std::string>> properties_;
  int64_t segment_length_ns_;
  int64_t segment_start_ns_;
  size_t segment_bytes_ = 0;
  uint32_t segments_described_ = 0;
  bool failed_ = false;
  sem_t wake_{};
  std::atomic<int> end_status_ = 0;
  std::atomic<bool> ending_ = false;
  std::atomic<uint32_t> flushes_asked_ = 0;
  std::atomic<uint32_t> flushes_done_ = 0;
};

}  // namespace opscope::record
