#include "base/unicode/characters.h"

#include <utf8proc.h>

namespace opscope::base {

Character first_character(std::string_view text) {
  utf8proc_int32_t code_point = 0;
  const utf8proc_ssize_t length =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code_point);
  if (length <= 0) return {text.substr(0, 1)};
  return {text.substr(0, static_cast<size_t>(length)), true, utf8proc_category(code_point) == UTF8PROC_CATEGORY_CC,
          static_cast<size_t>(utf8proc_charwidth(code_point))};
}

}  // namespace opscope::base
