// gzip, zstd and UTF-16, a buffer at a time.
#include <fmt/format.h>
#include <zstd.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "base/error.h"
#include "base/unicode/encoding.h"
#include "read/input/input.h"
#include "read/input/limits.h"

namespace opscope::read {
namespace {

constexpr std::string_view kGzipMagic = "\x1F\x8B";
constexpr std::string_view kZstdMagic = "\x28\xB5\x2F\xFD";

struct Step {
  size_t taken = 0;
  size_t made = 0;
  bool frame_ended = false;
  bool failed = false;
};
using Unpack = std::function<Step(std::string_view packed, char* buffer, size_t size)>;

Unpack gzip() {
  const std::shared_ptr<z_stream> stream(new z_stream{}, [](z_stream* ended) {
    inflateEnd(ended);
    delete ended;
  });
  if (inflateInit2(stream.get(), MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  return [stream](std::string_view packed, char* buffer, size_t size) {
    stream->next_in = reinterpret_cast<const Bytef*>(packed.data());
    stream->avail_in = static_cast<uInt>(packed.size());
    stream->next_out = reinterpret_cast<Bytef*>(buffer);
    stream->avail_out = static_cast<uInt>(size);
    const int status = inflate(stream.get(), Z_NO_FLUSH);
    const Step step{packed.size() - stream->avail_in, size - stream->avail_out, status == Z_STREAM_END,
                    status < 0 && status != Z_BUF_ERROR};
    if (step.frame_ended) inflateReset(stream.get());
    return step;
  };
}

Unpack zstd() {
  const std::shared_ptr<ZSTD_DCtx> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  return [context](std::string_view packed, char* buffer, size_t size) {
    ZSTD_inBuffer in{packed.data(), packed.size(), 0};
    ZSTD_outBuffer out{buffer, size, 0};
    const size_t status = ZSTD_decompressStream(context.get(), &out, &in);
    return Step{in.pos, out.pos, status == 0, ZSTD_isError(status) != 0};
  };
}

class Unpacker {
 public:
  Unpacker(Input input, Unpack unpack, std::string& damage)
      : input_(std::make_shared<Input>(std::move(input))), unpack_(std::move(unpack)), damage_(&damage) {}

  size_t operator()(char* buffer, size_t size) {
    while (damage_->empty()) {
      const std::string_view packed = input_->peek(1);
      // Archivers pad with zeros.
      if (between_frames_ && (packed.empty() || packed[0] == '\0')) break;
      const Step step = unpack_(packed, buffer, size);
      input_->skip(step.taken);
      between_frames_ = step.frame_ended;
      check_size(step);
      if (step.failed) *damage_ = "the compressed data is damaged";
      if (step.made > 0) return step.made;
      if (!step.failed && !step.frame_ended && step.taken == 0) *damage_ = "the compressed file is cut short";
    }
    return 0;
  }

 private:
  void check_size(const Step& step) {
    taken_ += step.taken;
    made_ += step.made;
    if (made_ <= std::clamp(taken_ * limit::kUnpackedRatio, limit::kUnpackedFreeBytes, limit::kUnpackedBytes)) return;
    throw base::broken_input(fmt::format(
        "it unpacks to more than the limit of {} GiB or {} times its size; if you trust it, unpack it first",
        limit::kUnpackedBytes >> 30, limit::kUnpackedRatio));
  }

  std::shared_ptr<Input> input_;
  Unpack unpack_;
  std::string* damage_;
  bool between_frames_ = false;
  uint64_t taken_ = 0;
  uint64_t made_ = 0;
};

Input converted_to_utf8(Input input, const base::Encoding& encoding) {
  const auto units = std::make_shared<Input>(std::move(input));
  // The reader's buffer may have no room for all that a piece turns into.
  return Input(
      [units, converter = base::Utf8Converter(encoding), converted = std::string()](char* buffer, size_t size) mutable {
        for (std::string_view piece; converted.empty() && !(piece = units->peek(1)).empty(); units->skip(piece.size()))
          converted = converter.convert(piece = piece.substr(0, size / 2 + 1));
        const size_t count = converted.copy(buffer, size);
        converted.erase(0, count);
        return count;
      });
}

}  // namespace

Input unpacked(Input input, std::string& damage) {
  const std::string_view head = input.peek(kZstdMagic.size());
  if (head.starts_with(kGzipMagic)) return Input(Unpacker(std::move(input), gzip(), damage));
  if (head.starts_with(kZstdMagic)) return Input(Unpacker(std::move(input), zstd(), damage));
  return input;
}

Input decoded(Input input) {
  const base::Encoding encoding = base::encoding_of(input.peek(base::kEncodingProbeBytes));
  if (encoding.unit_bytes > 1) input = converted_to_utf8(std::move(input), encoding);
  const size_t mark_bytes = base::kByteOrderMark.size();
  while (input.peek(mark_bytes).starts_with(base::kByteOrderMark)) input.skip(mark_bytes);
  return input;
}

}  // namespace opscope::read
