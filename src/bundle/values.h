// Kernels' scalar arguments, between their bytes and text.
#pragma once

#include <optional>

#include "bundle/bundle.h"

namespace opscope::bundle {

std::optional<uint64_t> parse_whole(std::string_view text);

std::string to_hex(std::string_view bytes);
// Throws unless it is pairs of digits.
std::string from_hex(std::string_view text);

// As a number that reads back to the same bytes. Nothing if its type is unknown or not a single finite number.
std::optional<std::string> number_in(const Argument& argument);

// Takes a number of the argument's type, or `hex:` and its bytes. Without a known type, its size and the number's form
// decide. Throws if that does not fit.
void set_value(Argument& argument, const std::string& text);

}  // namespace opscope::bundle
