// Phases that a log gives as a time, or as tokens with a time or a rate.
#pragma once

#include "model/server_log.h"
#include "model/totals.h"
#include "read/input/cursor.h"

namespace opscope::read {

model::PhaseTotal timed_once(std::string name, int64_t total_ns);
model::PhaseTotal timed_tokens(std::string name, int64_t tokens, int64_t total_ns);
// Nothing if the rate is 0, or gives a time past the limit.
std::optional<model::PhaseTotal> at_rate(std::string name, int64_t tokens, double tokens_per_second);

// A test in the style of llama-bench, such as `pp512+tg128 @ d4096`, and its rate, such as `361.24 ± 1.76`.
std::optional<model::PhaseTotal> test_of_table_row(std::string_view name, std::string_view rate);

// Takes a `prompt eval` or an `eval`, and passes over any other part.
void take_part_of_request(const model::PhaseTotal& part, model::LoggedRequest& request);

}  // namespace opscope::read
