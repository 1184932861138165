// One `<label> time = <t> ms` line of llama.cpp, llama-server or whisper.cpp.
#pragma once

#include <optional>
#include <string_view>

#include "model/totals.h"

namespace opscope::read {

struct TimingLine {
  std::optional<model::PhaseTotal> timed;  // nothing if its time cannot be read
  bool is_whisper = false;
  bool rates_later_tokens = false;  // its rate leaves out the answer's first token
};

// Nothing for any other line. A server's bare `total time` is one only where it follows other timings.
std::optional<TimingLine> parse_timing_line(std::string_view line, bool follows_timings);

}  // namespace opscope::read
