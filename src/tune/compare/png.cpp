#include "tune/compare/png.h"

#include <fmt/format.h>
#include <png.h>

#include <cstring>

#include "base/error.h"

namespace opscope::tune {
namespace {

constexpr int64_t kChannels = 4;

// Everything with a destructor lives here, because libpng reports errors by longjmp.
struct Decoder {
  ~Decoder() { png_destroy_read_struct(&png, &info, nullptr); }

  bool decode() {
    if (setjmp(png_jmpbuf(png))) return false;
    png_set_read_fn(png, this, [](png_structp png, png_bytep into, size_t count) {
      std::string_view& rest = static_cast<Decoder*>(png_get_io_ptr(png))->rest;
      if (rest.size() < count) png_error(png, "the file is cut short");
      std::memcpy(into, rest.data(), count);
      rest.remove_prefix(count);
    });
    png_read_info(png, info);
    width = png_get_image_width(png, info);
    height = png_get_image_height(png, info);
    if (width * height * kChannels > tensor::kMaxValues)
      png_error(png, "it has more than the limit of 33 million pixels");
    png_set_expand_16(png);
    png_set_gray_to_rgb(png);
    png_set_add_alpha(png, 0xFFFF, PNG_FILLER_AFTER);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    const size_t row_bytes = png_get_rowbytes(png, info);
    samples.resize(row_bytes * static_cast<size_t>(height));
    for (int64_t row = 0; row < passes * height; ++row)
      png_read_row(png, &samples[static_cast<size_t>(row % height) * row_bytes], nullptr);
    return true;
  }

  static void on_error(png_structp png, const char* message) {
    static_cast<Decoder*>(png_get_error_ptr(png))->error = message;
    png_longjmp(png, 1);
  }

  std::string_view rest;
  std::string error = {};
  std::vector<uint8_t> samples = {};  // of 16 bits, the high byte first
  int64_t width = 0;
  int64_t height = 0;
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);
};

}  // namespace

bool is_png(std::string_view bytes) { return bytes.starts_with("\x89PNG"); }

tensor::Tensor parse_png(std::string_view bytes) {
  Decoder decoder{bytes};
  if (!decoder.info) throw std::bad_alloc();
  if (!decoder.decode()) throw base::broken_input("it is not a whole PNG: " + decoder.error);
  tensor::Tensor image{"", {decoder.height, decoder.width, kChannels}, std::vector<double>(decoder.samples.size() / 2)};
  for (size_t i = 0; i < image.values.size(); ++i)
    image.values[i] = (decoder.samples[2 * i] << 8 | decoder.samples[2 * i + 1]) / 257.0;
  return image;
}

std::string to_png(const std::vector<uint8_t>& rgb, size_t width, size_t height) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = static_cast<uint32_t>(width);
  image.height = static_cast<uint32_t>(height);
  image.format = PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (!png_image_write_to_memory(&image, bytes.data(), &size, 0, rgb.data(), 0, nullptr))
    throw base::system_failure(fmt::format("cannot make a PNG of {} × {}: {}", width, height, image.message));
  bytes.resize(size);
  return bytes;
}

std::string without_png_texts(std::string_view file) {
  constexpr std::string_view kSignature = "\x89PNG\r\n\x1A\n";
  constexpr size_t kLengthTypeAndChecksumBytes = 12;
  if (!file.starts_with(kSignature)) return std::string(file);
  std::string kept(kSignature);
  for (file.remove_prefix(kSignature.size()); file.size() >= kLengthTypeAndChecksumBytes;) {
    const size_t data_bytes = png_get_uint_32(reinterpret_cast<png_const_bytep>(file.data()));
    const std::string_view chunk = file.substr(0, data_bytes + kLengthTypeAndChecksumBytes);
    const std::string_view type = chunk.substr(4, 4);
    if (type != "tEXt" && type != "zTXt" && type != "iTXt" && type != "eXIf") kept += chunk;
    file.remove_prefix(chunk.size());
  }
  return kept;
}

}  // namespace opscope::tune
