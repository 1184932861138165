#include "base/unicode/characters.h"

#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <algorithm>

namespace opscope::base {
namespace {

size_t columns_of(UChar32 code_point) {
  if (U_GET_GC_MASK(code_point) & (U_GC_M_MASK | U_GC_CC_MASK | U_GC_CF_MASK | U_GC_ZL_MASK | U_GC_ZP_MASK)) return 0;
  const int32_t width = u_getIntPropertyValue(code_point, UCHAR_EAST_ASIAN_WIDTH);
  return width == U_EA_WIDE || width == U_EA_FULLWIDTH ? 2 : 1;
}

}  // namespace

Character first_character(std::string_view text) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  const auto available = static_cast<int32_t>(std::min<size_t>(text.size(), U8_MAX_LENGTH));
  UChar32 code_point = 0;
  int32_t length = 0;
  U8_NEXT(bytes, length, available, code_point);
  if (code_point < 0) return {text.substr(0, 1)};
  return {text.substr(0, static_cast<size_t>(length)), true, u_charType(code_point) == U_CONTROL_CHAR,
          columns_of(code_point)};
}

}  // namespace opscope::base
