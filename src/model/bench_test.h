#pragma once

#include <string_view>

namespace opscope::model {

// llama-bench's tests are `pp512`, `tg128 @ d4096` and, for both at once, `pp512+tg128`. Each is a run of its own, and
// no part of a whole.
inline bool is_bench_test(std::string_view phase) {
  return (phase.starts_with("pp") || phase.starts_with("tg")) && phase.find_first_of("0123456789") <= 3;
}

}  // namespace opscope::model
