// Text files as people save them, turned into UTF-8 by ICU.
#pragma once

#include <memory>
#include <string>
#include <string_view>

struct UConverter;

namespace opscope::base {

// How a text's characters are stored. Any encoding of single bytes counts as UTF-8, and its bytes stay as they are.
struct Encoding {
  const char* name = "UTF-8";  // ICU's
  size_t unit_bytes = 1;
  bool is_big_endian = false;
};

// ICU tells UTF-16 and UTF-32 by a byte order mark, or by this many bytes of mostly Latin text.
constexpr size_t kEncodingProbeBytes = 32;
Encoding encoding_of(std::string_view start);

// Converts a text that arrives in pieces. A sequence that is not valid becomes U+FFFD.
class Utf8Converter {
 public:
  explicit Utf8Converter(const Encoding& from);
  std::string convert(std::string_view piece);

 private:
  std::shared_ptr<UConverter> from_;
  std::shared_ptr<UConverter> to_;
};

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// As UTF-8 without a byte order mark.
std::string to_utf8(std::string_view bytes);

}  // namespace opscope::base
