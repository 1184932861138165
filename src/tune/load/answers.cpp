#include "tune/load/answers.h"

#include "base/statistics.h"
#include "flags/gate_spec.h"

namespace opscope::tune {

int64_t LoadResult::duration_ns() const {
  return std::ranges::max(answers, {}, &Answer::last_token_ns).last_token_ns -
         std::ranges::min(answers, {}, &Answer::sent_ns).sent_ns;
}

int64_t LoadResult::sum_of(int64_t Answer::*count) const {
  int64_t sum = 0;
  for (const Answer& answer : answers) sum += answer.*count;
  return sum;
}

std::optional<double> LoadResult::value_of(std::string_view metric) const {
  if (metric == "throughput")
    return 1e9 * static_cast<double>(sum_of(&Answer::tokens)) /
           static_cast<double>(std::max<int64_t>(duration_ns(), 1));
  const std::optional<flags::Latency> latency = flags::Latency::named(metric);
  std::vector<double> values_ns;
  double later_tokens = 0;
  double generation_ns = 0;
  for (const Answer& answer : answers) {
    if (latency && latency->is_first_token) {
      values_ns.push_back(static_cast<double>(answer.first_token_ns - answer.sent_ns));
    } else if (answer.tokens > 1) {
      const auto ns = static_cast<double>(answer.last_token_ns - answer.first_token_ns);
      values_ns.push_back(ns / static_cast<double>(answer.tokens - 1));
      later_tokens += static_cast<double>(answer.tokens - 1);
      generation_ns += ns;
    }
  }
  if (values_ns.empty()) return std::nullopt;
  if (!latency) return 1e9 * later_tokens / std::max(generation_ns, 1.0);
  return latency->fraction ? base::percentile(values_ns, *latency->fraction) : base::mean(values_ns);
}

}  // namespace opscope::tune
