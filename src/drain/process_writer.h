// Turns one process's records into chunks.
#pragma once

#include <functional>

#include "capture/chunk.h"
#include "drain/block_reader.h"
#include "drain/watched_process.h"
#include "drain/window.h"

namespace opscope::drain {

// What the processes of a region share in the writer.
struct ChunkSink {
  BlockReader blocks;
  std::function<void(capture::Bytes)> append;
  capture::ChunkBuilder chunk = {};
};

// Records that were made outside a process, for its observer's lane.
struct Observed {
  uint64_t process_key = 0;
  uint32_t segment = 0;
  std::vector<uint8_t> records;
};

class ProcessWriter {
 public:
  ProcessWriter(ProcessSlot& slot, uint32_t slot_index, ChunkSink& sink);

  // Writes what the process has recorded since the last call, and answers those who wait for that.
  // Of `observed`, it takes those that are about its process.
  void flush(std::span<const Observed> observed = {});

  const ProcessSetup& setup() const { return setup_; }
  Window& window() { return window_; }
  // False if that cannot be told.
  bool process_is_gone() const { return process_ && process_->is_gone(); }

 private:
  void announce_start();
  void add_observed(std::span<const Observed> observed);
  void write_records(bool ending, bool closing);
  void add_notes(uint32_t segment);
  void add_piece(const capture::Piece& piece, uint32_t segment);
  void open_chunk(uint32_t segment, bool is_last);
  void write_chunk();

  ProcessSlot& slot_;
  uint32_t slot_index_;
  ChunkSink& sink_;
  ProcessSetup setup_;
  Window window_;
  std::unique_ptr<WatchedProcess> process_;
  std::vector<std::pair<std::string_view, std::string>> machine_;
  capture::ChunkInfo info_;
  int64_t segment_start_ns_ = monotonic_ns();
  size_t segment_bytes_ = 0;
  uint32_t segments_described_ = 0;
  bool has_ended_ = false;
  std::array<uint32_t, kMaxNotes> segments_with_note_{};
};

}  // namespace opscope::drain
