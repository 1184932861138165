// What the clients of a server saw.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace opscope::tune {

struct Answer {
  int64_t sent_ns = 0;  // or when it was due, if the client was late
  int64_t first_token_ns = 0;
  int64_t last_token_ns = 0;
  int64_t prompt_tokens = 0;  // 0 if the server does not say
  int64_t tokens = 0;
  std::string failure = {};  // such as `got status 400`; empty if the answer is whole
};

struct LoadResult {
  std::vector<Answer> answers;  // at least one

  // From the first request to the last token.
  int64_t duration_ns() const;
  int64_t sum_of(int64_t Answer::*count) const;
  // Of a latency as in `flags::Latency`, of `throughput`, or of `decode`, which is the rate of one request.
  // Nothing if it needs answers of several tokens, and there is none.
  std::optional<double> value_of(std::string_view metric) const;
};

}  // namespace opscope::tune
