#include <zstd.h>

#include <cstdlib>

#include "capture/chunk.h"
#include "capture/columns.h"

namespace opscope::capture {
namespace {

constexpr size_t kMaxFrameBytes = ZSTD_COMPRESSBOUND(kMaxChunkBytes);
constexpr size_t kScratchBytes = (kColumns + 1) * kMaxChunkBytes;

void put_u32(uint8_t* at, uint32_t value) {
  for (int i = 0; i < 4; ++i) at[i] = static_cast<uint8_t>(value >> (8 * i));
}

}  // namespace

// malloc, because pages that are never touched then cost the host nothing, and failure does not throw.
ChunkBuilder::ChunkBuilder()
    : compressor_(ZSTD_createCCtx()),
      raw_(static_cast<uint8_t*>(std::malloc(kMaxChunkBytes))),
      columns_(static_cast<uint8_t*>(std::malloc(kScratchBytes))),
      framed_(static_cast<uint8_t*>(std::malloc(kChunkHeaderBytes + kMaxFrameBytes))) {
  if (!compressor_) return;
  ZSTD_CCtx_setParameter(compressor_, ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(compressor_, ZSTD_c_checksumFlag, 1);
}

ChunkBuilder::~ChunkBuilder() {
  ZSTD_freeCCtx(compressor_);
  std::free(raw_);
  std::free(columns_);
  std::free(framed_);
}

Bytes ChunkBuilder::finish() {
  const size_t raw_size = size_;
  size_ = 0;
  if (!compressor_ || !raw_ || !framed_) return {};
  // Version 1 holds the records as they are, and serves where they do not go into columns.
  const Bytes columns = columns_ ? split_into_columns({raw_, raw_size}, {columns_, kScratchBytes}) : Bytes();
  const Bytes body = columns.empty() ? Bytes(raw_, raw_size) : columns;
  const size_t size =
      ZSTD_compress2(compressor_, framed_ + kChunkHeaderBytes, kMaxFrameBytes, body.data(), body.size());
  if (ZSTD_isError(size)) return {};
  std::memcpy(framed_, kMagic.data(), kMagic.size());
  put_u32(framed_ + 8, columns.empty() ? 1 : kFormatVersion);
  put_u32(framed_ + 12, static_cast<uint32_t>(size));
  return {framed_, kChunkHeaderBytes + size};
}

}  // namespace opscope::capture
