#include "analyze/phases/draft_steps.h"

#include <algorithm>
#include <utility>

namespace opscope::analyze {
namespace {

using model::kNone;

bool repeats_batch(const model::Call& copy, const model::Call& original) {
  const auto is_same = [](const model::BatchSequence& a, const model::BatchSequence& b) {
    return a.sequence == b.sequence && a.first_position == b.first_position && a.tokens == b.tokens;
  };
  return !copy.sequences.empty() && std::ranges::equal(copy.sequences, original.sequences, is_same);
}

bool has_outputs(const model::Call& call) {
  return std::ranges::any_of(call.sequences, [](const model::BatchSequence& it) { return it.outputs > 0; });
}

// `steps` are one thread's batches.
void find_draft_contexts(const model::Trace& trace, const Timeline& timeline, const std::vector<uint32_t>& steps,
                         std::map<uint64_t, uint64_t>& main_contexts) {
  std::set<uint32_t> showing;
  for (const uint32_t index : steps) {
    for (const BatchPart& part : timeline.parts_of(timeline.steps[index])) {
      if (part.sequence->shown_tokens > 0) showing.insert(timeline.steps[index].context);
    }
  }
  const auto checks = [](const BatchPart& part) { return part.role == PartRole::kCheck; };
  std::map<uint32_t, size_t> latest_of_context;
  for (size_t place = 0; place < steps.size(); ++place) {
    const Step& step = timeline.steps[steps[place]];
    const size_t previous = std::exchange(latest_of_context.try_emplace(step.context, place).first->second, place);
    const bool is_check = std::ranges::any_of(timeline.parts_of(step), checks);
    for (size_t between = previous + 1; between < (is_check ? place : std::min(place, previous + 2)); ++between) {
      const Step& other = timeline.steps[steps[between]];
      // Where no token is seen being shown, the main context is the one that was made first.
      const bool may_draft =
          !showing.contains(other.context) && (showing.contains(step.context) || other.context > step.context);
      // A draft model that is never sure enough has no draft checked, but still follows every batch. So would a second
      // model that is given the same text, unless only the first one's tokens are shown or only it has outputs.
      const model::Call& copy = trace.calls[other.batch];
      const bool follows = repeats_batch(copy, trace.calls[timeline.steps[steps[previous]].batch]) &&
                           (showing.contains(step.context) || !has_outputs(copy));
      if (may_draft && (is_check || follows))
        main_contexts.emplace(trace.contexts[other.context].serial, trace.contexts[step.context].serial);
    }
  }
}

void link_draft_steps(const model::Trace& trace, Timeline& timeline, const std::vector<uint32_t>& steps,
                      const std::map<uint64_t, uint64_t>& main_contexts) {
  std::map<uint64_t, uint32_t> latest_steps;            // of each main context
  std::map<uint64_t, std::vector<uint32_t>> preparing;  // for its next
  for (const uint32_t index : steps) {
    Step& step = timeline.steps[index];
    const uint64_t serial = trace.contexts[step.context].serial;
    const auto main = main_contexts.find(serial);
    if (main == main_contexts.end()) {
      latest_steps[serial] = index;
      for (const uint32_t draft : std::exchange(preparing[serial], {})) timeline.steps[draft].serves = index;
      continue;
    }
    step.phase = Phase::kDraft;
    step.tokens = step.computed_tokens;
    const auto latest = latest_steps.find(main->second);
    if (latest != latest_steps.end()) step.serves = latest->second;
    const model::Call* before = step.serves == kNone ? nullptr : &trace.calls[timeline.steps[step.serves].batch];
    const model::Call& call = trace.calls[step.batch];
    if (!before || (step.start_ns >= before->sampling_from_ns && (has_outputs(call) || !repeats_batch(call, *before))))
      preparing[main->second].push_back(index);
  }
}

}  // namespace

void find_draft_steps(const model::Trace& trace, Timeline& timeline, std::map<uint64_t, uint64_t>& main_contexts) {
  if (trace.contexts.size() < 2) return;
  std::map<uint16_t, std::vector<uint32_t>> steps_of_thread;
  for (uint32_t index = 0; index < timeline.steps.size(); ++index) {
    const Step& step = timeline.steps[index];
    if (step.context != kNone && step.phase.kind() >= Phase::kPrefill && step.phase.kind() <= Phase::kEncode)
      steps_of_thread[trace.spans[step.span].track].push_back(index);
  }
  for (const auto& [thread, steps] : steps_of_thread) {
    find_draft_contexts(trace, timeline, steps, main_contexts);
    if (!main_contexts.empty()) link_draft_steps(trace, timeline, steps, main_contexts);
  }
}

}  // namespace opscope::analyze
