#include <zstd.h>

#include <algorithm>

#include "capture/chunk.h"

namespace opscope::capture {
namespace {

uint32_t get_u32(Bytes bytes) {
  uint32_t value = 0;
  for (size_t i = 0; i < 4; ++i) value |= static_cast<uint32_t>(bytes[i]) << (8 * i);
  return value;
}

std::string_view as_text(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

}  // namespace

ChunkScanner::ChunkScanner(Bytes file) : file_(file), decompressor_(ZSTD_createDCtx()) {}

ChunkScanner::~ChunkScanner() { ZSTD_freeDCtx(decompressor_); }

std::optional<std::vector<uint8_t>> ChunkScanner::next() {
  while (offset_ < file_.size()) {
    cut_short_ = false;
    if (auto records = read_here()) return records;
    const size_t resume = std::min(as_text(file_).find(kMagic, offset_ + 1), file_.size());
    unreadable_bytes_ += resume - offset_;
    offset_ = resume;
  }
  return std::nullopt;
}

std::optional<std::vector<uint8_t>> ChunkScanner::read_here() {
  const Bytes rest = file_.subspan(offset_);
  if (!kMagic.starts_with(as_text(rest).substr(0, kMagic.size()))) return std::nullopt;
  cut_short_ = rest.size() < kChunkHeaderBytes;
  if (cut_short_) return std::nullopt;
  if (const uint32_t version = get_u32(rest.subspan(8)); version != kFormatVersion) {
    newer_version_ = std::max(newer_version_, version);
    return std::nullopt;
  }
  const size_t size = get_u32(rest.subspan(12));
  cut_short_ = size > rest.size() - kChunkHeaderBytes;
  if (cut_short_) return std::nullopt;

  const Bytes frame = rest.subspan(kChunkHeaderBytes, size);
  // zstd's error values are larger than the limit too.
  const auto raw_size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (raw_size > kMaxChunkBytes) return std::nullopt;
  std::vector<uint8_t> records(raw_size);
  if (ZSTD_decompressDCtx(decompressor_, records.data(), raw_size, frame.data(), frame.size()) != raw_size) {
    return std::nullopt;
  }
  offset_ += kChunkHeaderBytes + size;
  return records;
}

}  // namespace opscope::capture
