// Divides a run into steps, such as one token, and gives each its phase.
#pragma once

#include "analyze/phases/phase.h"
#include "model/trace.h"

namespace opscope::analyze {

// A longer silence than this is the program waiting for its user, not work between two graphs.
constexpr int64_t kIdleNs = 100'000'000;

// One call of the runtime, or one graph outside any, with the time after it up to the next.
struct Step {
  model::SpanId span = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  Phase phase = Phase::kCompute;
  std::optional<Phase> marked;  // the innermost that the program marked; also its `phase`, for want of a better one
  model::ContextId context;
  uint32_t graphs = 0;
  std::optional<int64_t> tokens;
  std::optional<int64_t> depth;  // tokens already in the context; the deepest sequence's, if several
  bool is_own = true;            // rather than in the margin of a piece

  int64_t duration_ns() const { return end_ns - start_ns; }
};

struct Timeline {
  std::vector<Step> steps;        // in order of their start
  std::vector<uint32_t> step_of;  // for each span; kNone outside all steps
  // What users call each context: 1, 2, … in order of first use. 0 for one that never computed.
  std::vector<uint32_t> context_numbers;

  uint32_t number_of(model::ContextId context) const { return context == model::kNone ? 0 : context_numbers[context]; }
};

// Takes the pieces of a run in order, and remembers what must have one name in all of them.
class TimelineBuilder {
 public:
  Timeline build(const model::Trace& trace);

 private:
  void number_contexts(const model::Trace& trace, Timeline& timeline);

  std::map<uint64_t, uint32_t> context_numbers_;  // by serial
  std::map<uint64_t, Phase> structure_phases_;    // see `assign_program_phases`
};

}  // namespace opscope::analyze
