// What a word of a command is, as far as its looks tell.
#pragma once

#include <string_view>

#include "base/text.h"

namespace opscope::privacy {

// `--cache-ram`, `-ngl` or `-H`, but not `-5`, nor `-pSecret` or a key that happens to begin with a dash.
bool looks_like_option(std::string_view word);
bool looks_like_variable_name(std::string_view word);

// Up to three digits in all, which is too few for a key or a PIN: `512`, `-1`, `0.95`, `0-15`.
bool is_short_number(std::string_view word);
// Of any length, with the signs of lists and ranges: `32768`, `1e-5`, `512,2048`, `64-1024*2`, `512x512`.
bool is_numeric(std::string_view word);

// With nothing of a URL, a script or prose about it.
bool is_plain_path(std::string_view word);
// The same, but it may hold spaces.
bool may_be_path(std::string_view word);
// By its ending: `.gguf`, `.safetensors`, `.so.1`, `.py` and their like.
bool names_model_or_code(std::string_view path);

using base::file_name_of;

}  // namespace opscope::privacy
