#include "launch/linux/chunk_list.h"

#include <unistd.h>

#include <array>

namespace opscope::launch {

using namespace capture;

std::vector<uint8_t> read_from(int file, size_t offset, size_t most) {
  std::vector<uint8_t> bytes;
  std::array<uint8_t, 1 << 16> block{};
  while (true) {
    const ssize_t got = pread(file, block.data(), std::min(block.size(), most - bytes.size()),
                              static_cast<off_t>(offset + bytes.size()));
    if (got <= 0) return bytes;
    bytes.insert(bytes.end(), block.begin(), block.begin() + got);
  }
}

std::vector<StoredChunk> list_chunks(Bytes file) {
  std::vector<StoredChunk> chunks;
  ChunkScanner scanner(file);
  for (size_t start = 0; const auto records = scanner.next(); start = scanner.offset()) {
    StoredChunk& chunk = chunks.emplace_back(StoredChunk{file.subspan(start, scanner.offset() - start), {}});
    for_each_record(RecordSet<ChunkInfo>(), *records, [&](const ChunkInfo& info) { chunk.info = info; });
    for_each_record(RecordSet<Piece>(), *records, [&](const Piece& /*piece*/) { chunk.has_records = true; });
    for_each_record(RecordSet<WindowBegin>(), *records,
                    [&](const WindowBegin& /*begin*/) { chunk.marks_start = true; });
  }
  return chunks;
}

DividedChunks divide_chunks(const std::vector<StoredChunk>& chunks, std::map<uint64_t, uint32_t> oldest_segments) {
  DividedChunks divided;
  for (const StoredChunk& chunk : chunks) {
    const auto oldest = oldest_segments.find(chunk.info.process_key);
    const bool is_kept = chunk.is_launchers() ? !chunk.marks_start
                                              : oldest != oldest_segments.end() && chunk.info.segment >= oldest->second;
    if (is_kept && !chunk.is_launchers()) oldest->second = 0;
    (is_kept ? divided.kept : divided.dropped).push_back(chunk);
  }
  return divided;
}

void mark_start(ChunkBuilder& chunk, int64_t written_ns) {
  // A chunk holds what happened in at most this long before it was written.
  constexpr int64_t kChunkAgeNs = 250'000'000;
  chunk.add(ChunkInfo{kLauncherKey, static_cast<uint32_t>(getpid()), 0, 0, written_ns});
  chunk.add(WindowBegin{written_ns - kChunkAgeNs});
}

}  // namespace opscope::launch
