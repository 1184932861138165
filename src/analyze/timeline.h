// Divides a run into steps, such as one token, and gives each its phase.
#pragma once

#include "model/trace.h"

namespace opscope::analyze {

// A longer silence than this is the program waiting for its user, not work between two graphs.
constexpr int64_t kIdleNs = 100'000'000;

// The phases that programs mark have values beyond these.
enum class Phase : uint32_t { kLoad, kWarmup, kDepthFill, kPrefill, kDecode, kMixed, kEncode, kCompute };

constexpr std::array<std::string_view, 8> kPhaseNames = {"load",   "warmup", "depth-fill", "prefill",
                                                         "decode", "mixed",  "encode",     "compute"};
std::string name_of(Phase phase);
// A name has one value in all traces, so that they can be compared.
Phase phase_named(std::string_view name);

// One call of the runtime, or one graph outside any, with the time after it up to the next.
struct Step {
  uint32_t span = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  Phase phase = Phase::kCompute;
  std::optional<Phase> marked;  // the innermost that the program marked; also its `phase`, for want of a better one
  uint32_t context = model::kNone;
  uint32_t graphs = 0;
  std::optional<int64_t> tokens;
  std::optional<int64_t> depth;  // tokens already in the context; the deepest sequence's, if several

  int64_t duration_ns() const { return end_ns - start_ns; }
};

struct Timeline {
  std::vector<Step> steps;        // in order of their start
  std::vector<uint32_t> step_of;  // for each span; kNone outside all steps
  // What users call each context: 1, 2, … in order of first use. 0 for one that never computed.
  std::vector<uint32_t> context_numbers;

  uint32_t number_of(uint32_t context) const { return context == model::kNone ? 0 : context_numbers[context]; }
};

Timeline build_timeline(const model::Trace& trace);

}  // namespace opscope::analyze
