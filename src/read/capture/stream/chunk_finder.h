// Finds places in a long capture without reading all of it. Chunks are in the order of their writing.
#pragma once

#include "capture/chunk.h"
#include "capture/chunk_records.h"

namespace opscope::read {

std::optional<capture::ChunkInfo> info_of(capture::Bytes chunk);

class ChunkFinder {
 public:
  explicit ChunkFinder(const capture::StoredBytes& file) : scanner_(file), size_(file.size) {}

  // Of the first sound chunk that starts here or later.
  std::optional<capture::ChunkInfo> info_at(size_t offset);
  // As far as a few chunks from all over the file show, with the first and the last among them.
  bool is_in_order(int64_t slack_ns);
  // An offset shortly before the first chunk that was written at this time of CLOCK_MONOTONIC, or later.
  size_t offset_at(int64_t ns);
  // Where those earlier chunks of the process start, between the two offsets, that its chunk may refer to.
  std::vector<size_t> history_of(const capture::ChunkInfo& chunk, size_t first_offset, size_t its_offset);

  // Valid until the next call.
  capture::Bytes chunk_at(size_t offset);

 private:
  capture::ChunkScanner scanner_;
  size_t size_;
};

}  // namespace opscope::read
