#include "read/logs/timing_syntax.h"

#include <algorithm>
#include <array>

#include "read/logs/log_reader.h"
#include "read/logs/stated_rates.h"

namespace opscope::read {
namespace {

using model::PhaseTotal;

// A label that ends another comes after it.
constexpr std::array<std::string_view, 15> kLabels = {
    "prompt eval", "generation eval", "eval",   "load",   "sampling", "samplers", "sample", "unaccounted", "total",
    "mel",         "encode",          "decode", "batchd", "prompt",   "predict"};

std::optional<PhaseTotal> parse_timing(std::string_view label, Cursor values, bool counts_tokens) {
  const std::optional<int64_t> total_ns = values.time_ns();
  if (!total_ns) return std::nullopt;
  PhaseTotal timed = timed_once(std::string(label == "generation eval" ? "eval" : label), *total_ns);
  const std::optional<int64_t> count = values.skip("/") ? values.integer() : std::nullopt;
  if (!count || !(values.skip("runs") || values.skip("tokens"))) return timed;
  if (counts_tokens) return timed_tokens(timed.name, *count, *total_ns);
  timed.runs = *count;
  timed.samples_ns.clear();
  return timed;
}

// Newer servers divide by the tokens after an answer's first.
bool leaves_out_first_token(const PhaseTotal& timed, Cursor values) {
  const std::optional<double> printed = values.seek("ms per token,") ? values.number() : std::nullopt;
  const auto tokens = static_cast<double>(timed.tokens.value_or(0));
  const double seconds = static_cast<double>(timed.total_ns) / kNsPerSecond;
  // The rate has two decimals, which cannot tell the two apart in a long answer.
  constexpr double kMostSeconds = 50;
  return printed && tokens > 1 && seconds > 0 && seconds < kMostSeconds && *printed * seconds < tokens - 0.5;
}

// A logger's prefix ends in a mark or a number. A word, as in `vision eval time`, would belong to the label.
bool may_be_prefix(std::string_view text) {
  return text.empty() || !(base::is_lower(text.back()) || base::is_upper(text.back())) ||
         base::is_among(text.substr(text.find_last_of(" \t") + 1), {"I", "D", "INF", "INFO", "DEBUG", "info", "debug"});
}

}  // namespace

std::optional<TimingLine> parse_timing_line(std::string_view line, bool follows_timings) {
  Cursor values(line);
  size_t at = 0;
  do {
    if (!values.seek(" time")) return std::nullopt;
    at = line.size() - values.rest().size() - std::string_view(" time").size();
  } while (!values.skip("="));
  const std::string_view head = line.substr(0, at);
  const auto* label = std::ranges::find_if(kLabels, [&](auto known) { return head.ends_with(known); });
  if (label == kLabels.end()) return std::nullopt;
  // The libraries print their lines behind their function's name; the server, bare or behind a slot.
  const std::string_view prefix = trim(head.substr(0, head.size() - label->size()));
  const bool is_whisper = contains(prefix, "whisper_print_timings");
  const bool is_library = is_whisper || contains(prefix, "llama_print_timings") ||
                          (contains(prefix, "_perf_") && prefix.ends_with("print:"));
  const bool is_server = *label == "total"
                             ? follows_timings
                             : label->ends_with("eval") && (prefix.empty() || contains(line, "ms per token"));
  if (!is_library && !contains(prefix, "print_timing") && !(is_server && may_be_prefix(prefix))) return std::nullopt;

  std::optional<PhaseTotal> timed = parse_timing(*label, values, !is_whisper);
  if (timed) timed->is_per_request = !is_library;
  const bool rates_later_tokens =
      timed && !is_library && timed->name == "eval" && leaves_out_first_token(*timed, values);
  return TimingLine{std::move(timed), is_whisper, rates_later_tokens};
}

}  // namespace opscope::read
