#include <zstd.h>

#include <algorithm>
#include <utility>

#include "capture/chunk.h"
#include "capture/chunk_records.h"
#include "capture/columns.h"

namespace opscope::capture {
namespace {

uint32_t get_u32(Bytes bytes) {
  uint32_t value = 0;
  for (size_t i = 0; i < 4; ++i) value |= static_cast<uint32_t>(bytes[i]) << (8 * i);
  return value;
}

std::string_view as_text(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

bool unpack_zstd_frame(ZSTD_DCtx* decompressor, Bytes frame, std::vector<uint8_t>& records) {
  // zstd's error values are larger than the limit too.
  const auto size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > kMaxChunkBytes) return false;
  records.resize(size);
  return ZSTD_decompressDCtx(decompressor, records.data(), size, frame.data(), frame.size()) == size;
}

struct Version {
  uint32_t number;
  // Turns what a chunk's frame holds into today's records, and may use that up. False if it is damaged.
  bool (*to_records)(std::vector<uint8_t>& contents, std::vector<uint8_t>& records);
};

bool take_as_they_are(std::vector<uint8_t>& contents, std::vector<uint8_t>& records) {
  std::swap(contents, records);
  return true;
}

bool take_from_columns(std::vector<uint8_t>& contents, std::vector<uint8_t>& records) {
  return join_columns(contents, kMaxChunkBytes, records);
}

// Every version that was ever released stays in this table, since users keep their captures.
constexpr std::array kVersions = {Version{1, take_as_they_are}, Version{2, take_from_columns}};
static_assert(kVersions.back().number == kFormatVersion);

}  // namespace

StoredBytes StoredBytes::of(Bytes bytes) {
  return {bytes.size(), [bytes](size_t offset, std::span<uint8_t> out) {
            std::ranges::copy(bytes.subspan(offset, out.size()), out.begin());
          }};
}

ChunkScanner::ChunkScanner(StoredBytes file)
    : file_(std::move(file)), decompressor_(ZSTD_createDCtx(), ZSTD_freeDCtx) {}

std::optional<Bytes> ChunkScanner::next() {
  while ((offset_ = outside_hole(offset_)) < file_.size) {
    cut_short_ = false;
    if (read_here()) return records_;
    const size_t resume = find_magic(offset_ + 1);
    unreadable_bytes_ += resume - offset_;
    offset_ = resume;
  }
  return std::nullopt;
}

void ChunkScanner::seek(size_t offset) {
  if (offset_ == 0 && offset > 0) {
    // Only the first chunk tells of a hole, which would take long to search through.
    read_here();
    cut_short_ = false;
  }
  offset_ = find_magic(offset);
}

// Its record stands right after the ChunkInfo.
void ChunkScanner::note_hole() {
  Bytes rest = records_;
  RawRecord record;
  if (!record.take_from(rest) || !record.take_from(rest) || Tag{record.tag} != Tag::kHole) return;
  const auto hole = record.as<Hole>();
  hole_from_ = offset_ + std::min<uint64_t>(hole.bytes_before, file_.size - offset_);
  hole_until_ = chunk_offset_ + std::min<uint64_t>(hole.end_offset, file_.size - chunk_offset_);
}

Bytes ChunkScanner::load(size_t offset, size_t most) {
  loaded_.resize(std::min(most, file_.size - offset));
  file_.read(offset, loaded_);
  return loaded_;
}

size_t ChunkScanner::find_magic(size_t from) {
  constexpr size_t kStrideBytes = 4096;
  while ((from = outside_hole(from)) < file_.size) {
    const size_t stride = from < hole_from_ ? std::min(kStrideBytes, hole_from_ - from) : kStrideBytes;
    const size_t place = as_text(load(from, stride + kMagic.size() - 1)).find(kMagic);
    if (place != std::string_view::npos) return from + place;
    from += stride;
  }
  return file_.size;
}

bool ChunkScanner::read_here() {
  const Bytes header = load(offset_, kChunkHeaderBytes);
  if (!kMagic.starts_with(as_text(header).substr(0, kMagic.size()))) return false;
  cut_short_ = header.size() < kChunkHeaderBytes;
  if (cut_short_) return false;
  const uint32_t number = get_u32(header.subspan(8));
  const auto* version = std::ranges::find(kVersions, number, &Version::number);
  if (version == kVersions.end()) {
    newer_version_ = std::max(newer_version_, number);
    return false;
  }
  const size_t size = get_u32(header.subspan(12));
  cut_short_ = size > file_.size - offset_ - kChunkHeaderBytes;
  if (cut_short_ || size > ZSTD_compressBound(kMaxChunkBytes)) return false;
  if (!unpack_zstd_frame(decompressor_.get(), load(offset_ + kChunkHeaderBytes, size), contents_) ||
      !version->to_records(contents_, records_))
    return false;
  chunk_offset_ = std::exchange(offset_, offset_ + kChunkHeaderBytes + size);
  note_hole();
  return true;
}

}  // namespace opscope::capture
