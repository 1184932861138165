// The characters of UTF-8 text, as ICU knows them.
#pragma once

#include <string_view>

namespace opscope::base {

struct Character {
  std::string_view bytes;  // one byte if it is not valid
  bool is_valid = false;
  bool is_control = false;
  size_t columns = 1;  // on a terminal: 2 for `层`, and 0 for a combining accent
};

// The text is not empty.
Character first_character(std::string_view text);

}  // namespace opscope::base
