// Divides a run into steps, such as one token, and gives each its phase.
#pragma once

#include "analyze/phases/phase.h"
#include "model/trace.h"

namespace opscope::analyze {

// A longer silence than this is the program waiting for its user, not work between two graphs.
constexpr int64_t kIdleNs = 100'000'000;

// A GPU loads kernels in a phase's first step, and captures its CUDA graphs in the next two.
constexpr size_t kEarlySteps = 3;

// What a sequence's tokens are in a batch for.
enum class PartRole : uint8_t {
  kPrompt,
  kToken,      // the one that was sampled last, to give the next
  kCheck,      // that token and a draft of those after it
  kDiscarded,  // a token that was computed in advance, although its answer had ended
};

struct BatchPart {
  const model::BatchSequence* sequence = nullptr;
  PartRole role = PartRole::kPrompt;
  std::optional<int32_t> delivered = 0;  // the tokens that an answer gained, apart from its first

  bool generates() const { return role != PartRole::kPrompt; }
};

// One call of the runtime, or one graph outside any, with the time after it up to the next.
struct Step {
  model::SpanId span = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  Phase phase = Phase::kCompute;
  std::optional<Phase> marked;  // the innermost that the program marked; also its `phase`, for want of a better one
  model::ContextId context;
  uint32_t graphs = 0;
  // A prompt's tokens, and those that answers gained. It is unknown if a draft's fate is, and `computed_tokens` is not.
  std::optional<int64_t> tokens;
  std::optional<int64_t> computed_tokens;  // with rejected drafts
  std::optional<int64_t> depth;            // tokens already in the context; the deepest sequence's, if several
  bool is_early = false;                   // among the first few of its phase and context, which may be cold
  bool is_partial = false;                 // one of the graphs that a network was cut into, and not its last
  bool is_own = true;                      // rather than in the margin of a piece

  model::CallId batch;
  uint32_t first_part = 0;
  uint32_t part_count = 0;
  int64_t shift_ns = 0;            // spent on a context shift, within it or just before it
  uint32_t serves = model::kNone;  // for a draft model's step: the main model's step that it works for
  int64_t drafting_ns = 0;         // the time of the steps that work for this one

  int64_t duration_ns() const { return end_ns - start_ns; }
};

struct Timeline {
  std::vector<Step> steps;        // in order of their start
  std::vector<uint32_t> step_of;  // for each span; kNone outside all steps
  std::vector<BatchPart> parts;
  // What users call each context: 1, 2, … in order of first use. 0 for one that never computed.
  std::vector<uint32_t> context_numbers;

  uint32_t number_of(model::ContextId context) const { return context == model::kNone ? 0 : context_numbers[context]; }
  std::span<const BatchPart> parts_of(const Step& step) const {
    return std::span(parts).subspan(step.first_part, step.part_count);
  }
  // The step itself, unless it is a draft model's.
  const Step& main_step_of(const Step& step) const { return step.serves == model::kNone ? step : steps[step.serves]; }
};

// Takes the pieces of a run in order, and remembers what must have one name in all of them.
class TimelineBuilder {
 public:
  Timeline build(const model::Trace& trace);

 private:
  void number_contexts(const model::Trace& trace, Timeline& timeline);
  void find_early_steps(const model::Trace& trace, Timeline& timeline);

  std::map<uint32_t, bool> saw_start_;  // of each process; a window may begin later
  std::map<std::tuple<uint32_t, uint32_t, Phase>, std::vector<int64_t>> early_starts_ns_;  // by process and context
  std::map<uint64_t, uint32_t> context_numbers_;                                           // by serial
  std::map<uint64_t, uint64_t> main_contexts_;                                             // see `find_draft_steps`
  std::map<uint64_t, Phase> structure_phases_;  // see `assign_program_phases`
};

}  // namespace opscope::analyze
