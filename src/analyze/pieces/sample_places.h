// Finds what a program was doing at each sample of a call stack.
//
// All threads of a team are in the same op at any time, since a barrier ends each op. So the time alone gives a
// worker's op. A thread is taken for a worker if any of its stacks shows ggml's CPU code or a library that it uses.
#pragma once

#include "analyze/pieces/selection.h"
#include "analyze/pieces/time_budget.h"

namespace opscope::analyze {

struct SamplePlace {
  uint32_t step = 0;
  // Nothing for a thread that neither runs the step nor works in its graph, such as one that serves HTTP.
  std::optional<Activity> activity = {};
  const model::Span* op = nullptr;  // if it is in a split on the host, and that has its ops
};

// `(sampling)`, as in the rows of a report.
const char* name_of_place(std::optional<Activity> activity, const Phase& phase);

// In order of time, for those that the filter admits.
void for_each_sample(const Selection& selection,
                     const std::function<void(const model::StackSample&, const SamplePlace&)>& visit);

}  // namespace opscope::analyze
