#include "base/unicode/encoding.h"

#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>

#include <array>
#include <new>

namespace opscope::base {
namespace {

constexpr std::array kWideEncodings = {Encoding{"UTF-16LE", 2, false}, Encoding{"UTF-16BE", 2, true},
                                       Encoding{"UTF-32LE", 4, false}, Encoding{"UTF-32BE", 4, true}};

std::shared_ptr<UConverter> open_converter(const char* name) {
  UErrorCode status = U_ZERO_ERROR;
  UConverter* converter = ucnv_open(name, &status);
  if (!converter) throw std::bad_alloc();
  return {converter, ucnv_close};
}

}  // namespace

Encoding encoding_of(std::string_view start) {
  // ICU gives UTF-16 a confidence of 10 for any bytes, and 10 more for each Latin character.
  constexpr int32_t kLeastConfidence = 30;
  start = start.substr(0, kEncodingProbeBytes);
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  ucsdet_setText(detector.getAlias(), start.data(), static_cast<int32_t>(start.size()), &status);
  const UCharsetMatch* match = ucsdet_detect(detector.getAlias(), &status);
  if (!match || ucsdet_getConfidence(match, &status) < kLeastConfidence) return {};
  for (const Encoding& encoding : kWideEncodings) {
    if (std::string_view(ucsdet_getName(match, &status)) == encoding.name) return encoding;
  }
  return {};
}

Utf8Converter::Utf8Converter(const Encoding& from) : from_(open_converter(from.name)), to_(open_converter("UTF-8")) {}

std::string Utf8Converter::convert(std::string_view piece) {
  // Two bytes become at most three, and an earlier piece may have left part of a character.
  std::string text(2 * piece.size() + 16, '\0');
  std::u16string pivot(piece.size() + 8, u'\0');
  char* out = text.data();
  const char* in = piece.data();
  char16_t* pivot_read = pivot.data();
  char16_t* pivot_written = pivot.data();
  UErrorCode status = U_ZERO_ERROR;
  ucnv_convertEx(to_.get(), from_.get(), &out, out + text.size(), &in, in + piece.size(), pivot.data(), &pivot_read,
                 &pivot_written, pivot.data() + pivot.size(), false, false, &status);
  text.resize(static_cast<size_t>(out - text.data()));
  return text;
}

std::string to_utf8(std::string_view bytes) {
  const Encoding encoding = encoding_of(bytes);
  std::string text = encoding.unit_bytes == 1 ? std::string(bytes) : Utf8Converter(encoding).convert(bytes);
  size_t marks_end = 0;
  while (text.compare(marks_end, kByteOrderMark.size(), kByteOrderMark) == 0) marks_end += kByteOrderMark.size();
  return text.erase(0, marks_end);
}

}  // namespace opscope::base
