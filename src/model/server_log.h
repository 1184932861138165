// What a server's log says of its requests. It times their prompts and answers, and gives no starts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace opscope::model {

struct LoggedRequest {
  std::optional<int32_t> slot = {};
  int64_t first_line = 0;  // in which it got its slot; 0 if the log does not say
  int64_t last_line = 0;
  int64_t total_ns = 0;  // with its waits; 0 if the log does not say
  int64_t load_ns = 0;   // that it waited for its model
  int64_t prompt_tokens = 0;
  int64_t prompt_ns = 0;
  int64_t generated_tokens = 0;
  int64_t generation_ns = 0;
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;
  int64_t context_shifts = 0;
  bool was_read_again = false;  // its prompt, since the cache could not be wound back
};

// One model's part of a log.
struct ServerLog {
  std::string model;                    // empty if the log has one
  std::vector<LoggedRequest> requests;  // in the order in which they ended
  int64_t deferred_requests = 0;        // that found no free slot
  int64_t loads_by_router = 0;
};

}  // namespace opscope::model
