// Small operations on names and values.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace opscope::flags {

using Words = std::vector<std::string>;

using base::is_among;
using base::lower_case;
using base::split;

bool is_name_character(char c);
bool is_variable_name(std::string_view text);
// `-t` and `--threads`, but not `-1`.
bool is_switch(std::string_view word);

// Nothing unless the whole text is a finite number.
std::optional<double> to_number(std::string_view text);

// The candidate that `word` is most likely a slip for, whatever its case; empty if none is within `max_edits`.
std::string closest(std::string_view word, const Words& candidates, size_t max_edits);
// `; did you mean X?`, or empty.
std::string suggestion(std::string_view word, const Words& candidates);

// As a POSIX shell must be given it.
std::string shell_word(const std::string& text);
std::string shell_words(const Words& words);

}  // namespace opscope::flags
