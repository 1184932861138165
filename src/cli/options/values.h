// The values that options take. Each parser throws an error that names the option and the form it wants.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace opscope::cli {

// More runs than this are a slip, and twice as many still fit any counter.
constexpr uint32_t kMostRuns = 1'000'000;

uint32_t parse_count(std::string_view option, const std::string& text, uint32_t most = UINT32_MAX);
// `1.5` is seconds; `250ms`, `40us` and `2m` say their unit.
int64_t parse_time_ns(std::string_view option, const std::string& text);
// The same, or with a minus before it.
int64_t parse_signed_time_ns(std::string_view option, const std::string& text);
// `500MB`, `20GB` or `1.5GiB`.
int64_t parse_bytes(std::string_view option, const std::string& text);
// `3%` or `3`, as the fraction 0.03.
double parse_percentage(std::string_view option, const std::string& text);

// As a POSIX shell must be given it.
std::string shell_word(const std::string& text);

}  // namespace opscope::cli
