#include "read/logs/stated_rates.h"

#include <fmt/format.h>

namespace opscope::read {

model::PhaseTotal timed_once(std::string name, int64_t total_ns) {
  model::PhaseTotal timed;
  timed.name = std::move(name);
  timed.total_ns = total_ns;
  timed.samples_ns = {total_ns};
  return timed;
}

model::PhaseTotal timed_tokens(std::string name, int64_t tokens, int64_t total_ns) {
  model::PhaseTotal timed = timed_once(std::move(name), total_ns);
  timed.tokens = tokens;
  if (total_ns > 0)
    timed.tokens_per_second = kNsPerSecond * static_cast<double>(tokens) / static_cast<double>(total_ns);
  return timed;
}

std::optional<model::PhaseTotal> at_rate(std::string name, int64_t tokens, double tokens_per_second) {
  const std::optional<int64_t> total_ns =
      tokens_per_second > 0 ? to_ns(static_cast<double>(tokens) / tokens_per_second, kNsPerSecond) : std::nullopt;
  if (!total_ns) return std::nullopt;
  model::PhaseTotal timed = timed_tokens(std::move(name), tokens, *total_ns);
  timed.tokens_per_second = tokens_per_second;
  timed.samples_ns.clear();
  return timed;
}

std::optional<model::PhaseTotal> test_of_table_row(std::string_view name, std::string_view rate) {
  std::string plain_name;
  int64_t all_tokens = 0;
  Cursor parts(name);
  for (const char* kind : {"pp", "tg"}) {
    if (!parts.skip(kind)) continue;
    const std::optional<int64_t> tokens = parts.integer();
    if (!tokens) return std::nullopt;
    plain_name += fmt::format("{}{}{}", plain_name.empty() ? "" : "+", kind, *tokens);
    all_tokens += *tokens;
    parts.skip("+");
  }
  if (plain_name.empty()) return std::nullopt;
  // ik_llama.cpp writes a depth as `tg64@pp512`.
  if (parts.skip("@ d") || parts.skip("@ pp")) plain_name += fmt::format(" @ d{}", parts.integer().value_or(0));
  Cursor rates(rate);
  std::optional<model::PhaseTotal> test =
      parts.at_end() ? at_rate(plain_name, all_tokens, rates.number().value_or(0)) : std::nullopt;
  // The sign before the deviation may have become anything.
  if (const size_t digit = rates.rest().find_first_of("0123456789"); test && digit != std::string_view::npos)
    test->tokens_per_second_deviation = parse_number(rates.rest().substr(digit));
  return test;
}

void take_part_of_request(const model::PhaseTotal& part, model::LoggedRequest& request) {
  if (part.name != "prompt eval" && part.name != "eval") return;
  (part.name == "eval" ? request.generated_tokens : request.prompt_tokens) = part.tokens.value_or(0);
  (part.name == "eval" ? request.generation_ns : request.prompt_ns) = part.total_ns;
}

}  // namespace opscope::read
