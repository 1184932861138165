// GGML_PROFILE, the switch of llama.cpp's cross-backend profiler, as the recorder and the launcher both read it.
#pragma once

#include <string_view>

namespace opscope::capture {

constexpr const char* kProfileVariable = "GGML_PROFILE";

constexpr bool profiles_to_console(std::string_view value) {
  return value.empty() || value == "1" || value == "stdout";
}

// As `opscope export --to` names it.
constexpr const char* profile_format(std::string_view value) {
  return profiles_to_console(value) ? "ggml-summary" : value.ends_with(".txt") ? "ggml-text" : "ggml-json";
}

}  // namespace opscope::capture
