// Replays the rows of tensor-profiler's event file into the model.
#pragma once

#include "model/trace.h"

namespace opscope::read {

struct EventRow {
  uint64_t time_ns = 0;
  uint64_t pid = 0;
  uint64_t thread = 0;
  uint64_t id = 0;
  uint64_t parent = 0;
  uint64_t operation = 0;
  uint64_t dtype = 0;
  uint64_t bytes = 0;
  uint64_t ops = 0;
  model::StringId type{};  // both in the trace's strings
  model::StringId name{};
};

// The rows may be in any order.
void replay_events(std::vector<EventRow> rows, model::Trace& trace);

}  // namespace opscope::read
