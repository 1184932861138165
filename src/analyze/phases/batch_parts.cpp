#include "analyze/phases/batch_parts.h"

#include <algorithm>
#include <utility>

#include "analyze/naming/program.h"

namespace opscope::analyze {
namespace {

using model::BatchSequence;
using model::kNone;

// What one context's batches have shown so far.
struct SequenceHistory {
  std::map<int32_t, size_t> latest_parts;  // by sequence
  int32_t longest_check = 0;
  bool shows_tokens = false;
  bool computes_ahead = false;
};

bool awaits_more_prompt(const BatchPart& part) {
  const BatchSequence& it = *part.sequence;
  return !part.generates() && (it.outputs == 0 || (it.first_output >= 0 && it.read_outputs == 0 && it.outputs > 1));
}

// `earlier` is the sequence's previous part, if this one goes on from it.
PartRole role_of(const BatchSequence& part, const BatchPart* earlier, bool all_are_outputs, int32_t longest_check) {
  if (part.is_restarted && !part.is_copy) return PartRole::kPrompt;
  if (part.tokens == 1) return earlier && awaits_more_prompt(*earlier) ? PartRole::kPrompt : PartRole::kToken;
  if (part.first_position == 0) return PartRole::kPrompt;
  // An embedding wants every token's output too, but nothing is sampled from those.
  if (part.outputs == part.tokens && part.was_first_read) return PartRole::kCheck;
  if (part.tokens > kMaxDraftTokens || (earlier && awaits_more_prompt(*earlier))) return PartRole::kPrompt;
  if (part.outputs >= 0) return part.outputs == part.tokens ? PartRole::kCheck : PartRole::kPrompt;
  // The batch was opaque. If it holds a prompt too, its drafts are told by the lengths of earlier ones.
  const bool is_like_others = earlier && part.tokens <= longest_check;
  return all_are_outputs || is_like_others ? PartRole::kCheck : PartRole::kPrompt;
}

// Unknown until the sequence's next part shows it.
std::optional<int32_t> delivered_by(const BatchSequence& part, PartRole role, const SequenceHistory& history) {
  if (role == PartRole::kPrompt) return 0;
  if (role == PartRole::kToken) return 1;
  if (part.read_outputs == 0) return std::nullopt;
  // A recurrent model cannot take back half a draft. It shows no token, and computes the accepted ones again.
  return history.shows_tokens ? part.shown_tokens : part.read_outputs;
}

void discard(BatchPart& last_of_answer, const SequenceHistory& history) {
  if (!history.computes_ahead || last_of_answer.role != PartRole::kToken) return;
  last_of_answer.role = PartRole::kDiscarded;
  last_of_answer.delivered = 0;
}

void add_part(const BatchSequence& sequence, bool all_are_outputs, SequenceHistory& history,
              std::vector<BatchPart>& parts) {
  const auto [latest, is_first] = history.latest_parts.try_emplace(sequence.sequence, parts.size());
  BatchPart* previous = is_first ? nullptr : &parts[std::exchange(latest->second, parts.size())];
  BatchPart* earlier = previous && goes_on_from(*previous, sequence) ? previous : nullptr;
  const PartRole role = role_of(sequence, earlier, all_are_outputs, history.longest_check);
  if (earlier && !earlier->delivered && role != PartRole::kPrompt)
    earlier->delivered = static_cast<int32_t>(sequence.unshifted_position() - earlier->sequence->first_position);
  if (previous && role == PartRole::kPrompt) discard(*previous, history);
  if (role == PartRole::kCheck) history.longest_check = std::max(history.longest_check, sequence.tokens);
  history.shows_tokens = history.shows_tokens || sequence.shown_tokens > 0;
  parts.push_back({&sequence, role, delivered_by(sequence, role, history)});
}

}  // namespace

bool goes_on_from(const BatchPart& earlier, const BatchSequence& next) {
  const int64_t position = next.unshifted_position();
  const int64_t end = earlier.sequence->end_position();
  return !next.is_restarted && position <= end &&
         position >= (earlier.role == PartRole::kCheck ? earlier.sequence->first_position : end);
}

void find_batch_parts(const model::Trace& trace, const std::vector<GraphFacts>& facts, Timeline& timeline) {
  // The last is for batches whose context is not known.
  std::vector<SequenceHistory> histories(trace.contexts.size() + 1);
  for (size_t context = 0; context < trace.contexts.size(); ++context)
    histories[context].computes_ahead = Program(trace.run.processes[trace.contexts[context].process]).computes_ahead();
  for (size_t index = 0; index < timeline.steps.size(); ++index) {
    Step& step = timeline.steps[index];
    if (step.batch == kNone) continue;
    const model::Call& call = trace.calls[step.batch];
    step.first_part = static_cast<uint32_t>(timeline.parts.size());
    step.part_count = static_cast<uint32_t>(call.sequences.size());
    const bool all_are_outputs = facts[index].outputs == facts[index].tokens && facts[index].tokens > 0;
    for (const BatchSequence& sequence : call.sequences)
      add_part(sequence, all_are_outputs, histories[std::min<size_t>(call.context, trace.contexts.size())],
               timeline.parts);
  }
  for (const SequenceHistory& history : histories) {
    for (const auto& [sequence, latest] : history.latest_parts) discard(timeline.parts[latest], history);
  }
}

}  // namespace opscope::analyze
