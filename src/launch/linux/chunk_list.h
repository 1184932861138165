// A capture's chunks as they are stored, for keeping some of them and dropping others.
#pragma once

#include <sys/types.h>

#include <map>
#include <vector>

#include "capture/chunk.h"
#include "capture/chunk_records.h"

namespace opscope::launch {

struct StoredChunk {
  capture::Bytes bytes;
  capture::ChunkInfo info;
  bool has_records = false;
  bool marks_start = false;

  bool is_launchers() const { return info.process_key == capture::kLauncherKey; }
};

// As many of those bytes as the file has.
std::vector<uint8_t> read_from(int file, size_t offset, size_t most = SIZE_MAX);

// A chunk that is cut short at the end is left out.
std::vector<StoredChunk> list_chunks(capture::Bytes file);

struct DividedChunks {
  std::vector<StoredChunk> kept;
  std::vector<StoredChunk> dropped;
};
// Each process that has an oldest segment, by its key, keeps everything from the first chunk of that segment on. The
// launcher's chunks are kept, apart from one that says where an earlier division began.
DividedChunks divide_chunks(const std::vector<StoredChunk>& chunks, std::map<uint64_t, uint32_t> oldest_segments);

// Begins a launcher's chunk which says that nothing is left from before the chunk that was written at this time.
void mark_start(capture::ChunkBuilder& chunk, int64_t written_ns);

}  // namespace opscope::launch
