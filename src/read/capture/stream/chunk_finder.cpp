#include "read/capture/stream/chunk_finder.h"

#include <algorithm>

namespace opscope::read {

using namespace capture;

std::optional<ChunkInfo> info_of(Bytes chunk) {
  RawRecord first;
  return first.take_from(chunk) && Tag{first.tag} == Tag::kChunkInfo ? std::optional(first.as<ChunkInfo>())
                                                                     : std::nullopt;
}

Bytes ChunkFinder::chunk_at(size_t offset) {
  scanner_.seek(offset);
  return scanner_.next().value_or(Bytes());
}

std::optional<ChunkInfo> ChunkFinder::info_at(size_t offset) { return info_of(chunk_at(offset)); }

bool ChunkFinder::is_in_order(int64_t slack_ns) {
  constexpr size_t kEvenProbes = 16;
  std::vector<int64_t> times_ns;
  const auto probe = [&](size_t offset) {
    const std::optional<ChunkInfo> info = info_at(offset);
    if (info) times_ns.push_back(std::max<int64_t>(info->now_ns, 0));
    return info.has_value();
  };
  // Each probe begins after the chunk of the one before, so damage is searched through only once.
  size_t offset = 0;
  for (size_t i = 1; i <= kEvenProbes && probe(offset); ++i)
    offset = std::max(scanner_.offset(), size_ / kEvenProbes * i);
  // Then ever closer to the end.
  for (size_t left = size_ / kEvenProbes / 2; left > 0; left /= 2) {
    if (size_ - left >= scanner_.offset() && !probe(size_ - left)) break;
  }
  return std::ranges::adjacent_find(times_ns, [&](int64_t a, int64_t b) { return a - b > slack_ns; }) == times_ns.end();
}

size_t ChunkFinder::offset_at(int64_t ns) {
  size_t low = 0;
  for (size_t high = size_; low < high;) {
    const size_t middle = low + (high - low) / 2;
    const std::optional<ChunkInfo> info = info_at(middle);
    if (info && info->now_ns < ns) {
      low = scanner_.offset();
    } else {
      high = middle;
    }
  }
  return low;
}

// A thread takes its definitions from the segment in which its step began, and a long step outlasts a segment or two.
std::vector<size_t> ChunkFinder::history_of(const ChunkInfo& chunk, size_t first_offset, size_t its_offset) {
  constexpr uint32_t kSegmentsBack = 2;
  constexpr size_t kStrideBytes = size_t{2} << 20;
  const uint32_t oldest = chunk.segment - std::min(chunk.segment, kSegmentsBack);
  std::vector<size_t> offsets;
  bool is_whole = chunk.sequence == 0;
  for (size_t end = its_offset; end > first_offset && !is_whole;) {
    const size_t start = end - std::min(kStrideBytes, end - first_offset);
    scanner_.seek(start);
    while (scanner_.offset() < end) {
      const std::optional<ChunkInfo> info = info_of(scanner_.next().value_or(Bytes()));
      if (!info || info->process_key != chunk.process_key || scanner_.chunk_offset() >= end) continue;
      is_whole = is_whole || info->segment < oldest || info->sequence == 0;
      offsets.push_back(scanner_.chunk_offset());
    }
    end = start;
  }
  std::ranges::sort(offsets);
  return offsets;
}

}  // namespace opscope::read
