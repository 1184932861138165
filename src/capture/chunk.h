// The frame around each chunk: magic, format version, size, then one zstd frame with a checksum.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "capture/wire.h"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace opscope::capture {

constexpr std::string_view kMagic = "\x89OPSCOPE";
constexpr uint32_t kFormatVersion = 2;
constexpr size_t kChunkHeaderBytes = 16;
constexpr size_t kMaxChunkBytes = size_t{1} << 20;  // before compression

// Collects records and frames them. It allocates only when constructed and in its first `finish`.
class ChunkBuilder {
 public:
  ChunkBuilder();
  ~ChunkBuilder();
  ChunkBuilder(const ChunkBuilder&) = delete;
  ChunkBuilder& operator=(const ChunkBuilder&) = delete;

  // Returns false, and adds nothing, if the chunk is too full.
  template <class Record>
  bool add(Record record) {
    uint8_t* end = raw_ ? encode_record(record, raw_ + size_, raw_ + kMaxChunkBytes) : nullptr;
    if (end) size_ = static_cast<size_t>(end - raw_);
    return end != nullptr;
  }
  bool empty() const { return size_ == 0; }

  // The framed chunk, valid until the next call; empty if memory ran out. The builder starts afresh.
  Bytes finish();

 private:
  ZSTD_CCtx_s* compressor_;
  uint8_t* raw_;
  uint8_t* columns_;
  uint8_t* framed_;
  size_t size_ = 0;
};

// A file, or its image in memory, that may be read at any place.
struct StoredBytes {
  size_t size = 0;
  std::function<void(size_t offset, std::span<uint8_t> out)> read;

  // The bytes must outlive it.
  static StoredBytes of(Bytes bytes);
};

// Walks a file's chunks, and finds the next one after damage. It steps over a `Hole`.
class ChunkScanner {
 public:
  explicit ChunkScanner(StoredBytes file);
  explicit ChunkScanner(Bytes file) : ChunkScanner(StoredBytes::of(file)) {}

  // The records of the next sound chunk, valid until the next call.
  std::optional<Bytes> next();
  // Goes on with the first chunk that starts here or later. What lies before that does not count as unreadable.
  void seek(size_t offset);

  // Where the chunk that `next` gave starts, and where it ends.
  size_t chunk_offset() const { return chunk_offset_; }
  size_t offset() const { return offset_; }
  size_t unreadable_bytes() const { return unreadable_bytes_; }
  bool cut_short() const { return cut_short_; }
  // The highest version seen that this reader does not know, or 0.
  uint32_t newer_version() const { return newer_version_; }

 private:
  Bytes load(size_t offset, size_t most);
  size_t find_magic(size_t from);
  bool read_here();
  void note_hole();
  size_t outside_hole(size_t offset) const {
    return offset >= hole_from_ && offset < hole_until_ ? hole_until_ : offset;
  }

  StoredBytes file_;
  std::shared_ptr<ZSTD_DCtx_s> decompressor_;  // with its copies, so only one of them may read at a time
  std::vector<uint8_t> loaded_;
  std::vector<uint8_t> contents_;
  std::vector<uint8_t> records_;
  size_t chunk_offset_ = 0;
  size_t offset_ = 0;
  size_t hole_from_ = 0;
  size_t hole_until_ = 0;
  size_t unreadable_bytes_ = 0;
  bool cut_short_ = false;
  uint32_t newer_version_ = 0;
};

}  // namespace opscope::capture
