// What llama-server's log says beside its timings: of slots, drafts, requests under way, and prompts that are read
// again.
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

  // Returns whether the line holds figures, and is understood.
  bool take(std::string_view line);
  // Says that the latest line that named a task was followed by the time of its prompt.
  void add_prompt_time(int64_t prompt_ns);

  bool slots_overlap = false;
  std::map<int64_t, Progress> under_way;  // by task
  int64_t reread_prompts = 0;
  int64_t reread_ns = 0;

 private:
  void follow_slots(std::string_view line);
  bool take_progress(std::string_view line);

  int64_t task_ = -1;
  std::set<int64_t> busy_slots_;
  std::set<int64_t> rereading_tasks_;
};

}  // namespace opscope::read
