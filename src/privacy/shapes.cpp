#include "privacy/shapes.h"

#include <algorithm>

#include "base/text.h"
#include "privacy/settings.h"

namespace opscope::privacy {
namespace {

using base::is_digit;
using base::is_lower;
using base::is_upper;

bool holds_only(std::string_view text, std::string_view allowed) {
  return text.find_first_not_of(allowed) == std::string_view::npos;
}

}  // namespace

bool looks_like_option(std::string_view word) {
  constexpr size_t kLongestName = 48;
  constexpr size_t kLongestMixedCaseName = 3;  // as in -Crb
  constexpr long kMostDigits = 3;
  const size_t dashes = word.find_first_not_of('-');
  if (dashes != 1 && dashes != 2) return false;
  const std::string_view name = word.substr(dashes);
  if (dashes == 1 && name.size() <= kLongestMixedCaseName &&
      std::ranges::all_of(name, [](char c) { return is_lower(c) || is_upper(c); }))
    return true;
  return is_lower(name[0]) && name.size() <= kLongestName && std::ranges::count_if(name, is_digit) <= kMostDigits &&
         std::ranges::all_of(name, [](char c) { return is_lower(c) || is_digit(c) || c == '-' || c == '_'; });
}

bool looks_like_variable_name(std::string_view word) {
  constexpr size_t kLongestName = 80;
  return !word.empty() && word.size() <= kLongestName && !is_digit(word[0]) &&
         std::ranges::all_of(word, [](char c) { return is_upper(c) || is_digit(c) || c == '_'; });
}

bool is_short_number(std::string_view word) {
  const long digits = std::ranges::count_if(word, is_digit);
  return digits >= 1 && digits <= 3 && word.size() <= 6 && holds_only(word, "0123456789.,+-");
}

bool is_numeric(std::string_view word) {
  return std::ranges::any_of(word, is_digit) && holds_only(word, "0123456789.,+-*/xeE");
}

bool may_be_path(std::string_view word) {
  return word.find("://") == std::string_view::npos && word.find(" -") == std::string_view::npos &&
         !word.starts_with('-') && word.find_first_of("\"{}?;|<>`$") == std::string_view::npos &&
         std::ranges::none_of(word, [](char c) { return static_cast<unsigned char>(c) < ' '; });
}

bool is_plain_path(std::string_view word) {
  return may_be_path(word) &&
         word.find_first_of(" '=&@:,", base::begins_with_drive(word) ? 2 : 0) == std::string_view::npos;
}

bool names_model_or_code(std::string_view path) {
  const std::string_view name = file_name_of(path);
  const size_t dot = name.rfind('.');
  if (dot == std::string_view::npos) return false;
  const size_t versioned = name.rfind(".so.");
  return is_listed(name.substr(dot + 1), "gguf ggml safetensors ckpt onnx so dll dylib exe py sh") ||
         (name.starts_with("ggml-") && name.ends_with(".bin")) ||
         (versioned != std::string_view::npos && holds_only(name.substr(versioned + 3), "0123456789."));
}

}  // namespace opscope::privacy
