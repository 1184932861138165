// What llama-server's log says beside its timings: of slots, requests under way, and prompts that are read again.
#pragma once

#include <set>

#include "read/importer.h"

namespace opscope::read {

// One for each server process of a log.
class ServerMessages {
 public:
  // A request's progress, which counts only if the request never ends.
  struct Progress {
    std::optional<model::PhaseTotal> prompt;
    std::optional<model::PhaseTotal> answer;
  };

  struct Cancelled {
    int64_t line = 0;
    int64_t least_ns = 0;  // that it had been worked on, by its latest lines of progress
  };

  // Returns whether the line holds figures, and is understood.
  bool take(std::string_view line, int64_t line_number);
  // Says that the latest line that named a task was followed by its timings. Gives what the other lines said of it.
  model::LoggedRequest end_request();

  bool slots_overlap = false;
  std::map<int64_t, Progress> under_way;   // by task
  std::map<int64_t, Cancelled> cancelled;  // likewise; only those that had a slot
  std::set<int64_t> deferred_tasks;

 private:
  void follow_slots(std::string_view line, int64_t line_number);
  void take_cancellation(int64_t task, int64_t line_number);
  bool take_progress(std::string_view line);

  int64_t task_ = -1;
  std::optional<int32_t> slot_;
  std::set<int64_t> busy_slots_;
  std::map<int64_t, model::LoggedRequest> open_requests_;  // by task
};

}  // namespace opscope::read
