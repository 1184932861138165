#include "analyze/requests.h"

#include <algorithm>
#include <utility>

#include "analyze/llama_phases.h"

namespace opscope::analyze {
namespace {

using model::BatchSequence;
using model::kNone;

// A context that rests for this long has nothing to generate.
constexpr int64_t kRestNs = 1'000'000'000;

struct Slot {
  size_t request = 0;
  BatchSequence last;
  bool is_generating = false;
};

bool is_draft(const BatchSequence& part) { return part.tokens > 1 && part.outputs == part.tokens; }

bool continues(const Slot& slot, const BatchSequence& part) {
  const int32_t next = slot.last.first_position + slot.last.tokens;
  // What follows a draft begins where the draft was rejected.
  const bool follows =
      part.first_position == next ||
      (is_draft(slot.last) && part.first_position > slot.last.first_position && part.first_position < next);
  return follows && (!slot.is_generating || part.tokens == 1 || is_draft(part));
}

// When each step's results had been read and sampled.
std::vector<int64_t> find_done_times(const model::Trace& trace, const Timeline& timeline) {
  std::vector<int64_t> done_ns(timeline.steps.size());
  for (size_t i = 0; i < trace.spans.size(); ++i) {
    if (timeline.step_of[i] != kNone)
      done_ns[timeline.step_of[i]] = std::max(done_ns[timeline.step_of[i]], trace.spans[i].end_ns());
  }
  return done_ns;
}

void take_part(Request& request, Slot& slot, const BatchSequence& part, int64_t done_ns) {
  // Where batches do not say what they want, the first lone token ends the prompt.
  if (part.outputs < 0 && part.tokens == 1 && request.batches > 0) slot.is_generating = true;
  if (!slot.is_generating) {
    request.prompt_tokens += part.tokens;
    request.answers_ns.clear();
    slot.is_generating = part.outputs > 0;
  }
  if (part.outputs != 0) request.answers_ns.push_back(done_ns);
  const int64_t end = part.first_position + (is_draft(part) && request.batches > 0 ? 1 : part.tokens);
  request.generated_tokens = request.answers_ns.empty() ? 0 : end - request.cached_tokens - request.prompt_tokens + 1;
  slot.last = part;
  ++request.batches;
}

}  // namespace

std::vector<Request> find_requests(const model::Trace& trace, const Timeline& timeline) {
  const std::vector<int64_t> done_ns = find_done_times(trace, timeline);
  std::vector<Request> requests;
  std::vector<std::map<int32_t, Slot>> slots(trace.contexts.size());
  std::vector<std::optional<int64_t>> rests_since_ns(trace.contexts.size());
  for (uint32_t index = 0; index < timeline.steps.size(); ++index) {
    const Step& step = timeline.steps[index];
    if (step.context == kNone || trace.spans[step.span].kind != model::SpanKind::kCall || step.phase == Phase::kLoad ||
        is_llama_bench(trace.run.processes[trace.contexts[step.context].process])) {
      continue;
    }
    const std::optional<int64_t> rested_ns = std::exchange(rests_since_ns[step.context], done_ns[index]);
    if (step.phase == Phase::kWarmup || (rested_ns && step.start_ns - *rested_ns > kRestNs))
      slots[step.context].clear();
    if (step.phase == Phase::kWarmup) continue;
    const std::vector<BatchSequence>& parts = trace.calls[trace.spans[step.span].subject].sequences;
    double batch_tokens = 0;
    for (const BatchSequence& part : parts) batch_tokens += part.tokens;
    for (const BatchSequence& part : parts) {
      auto [entry, is_new] = slots[step.context].try_emplace(part.sequence);
      Slot& slot = entry->second;
      if (is_new || !continues(slot, part)) {
        slot = {requests.size(), {}};
        requests.push_back({step.context,
                            part.sequence,
                            index,
                            step.start_ns,
                            !rested_ns && part.first_position > 0,
                            part.first_position,
                            0,
                            0,
                            {}});
      }
      Request& request = requests[slot.request];
      take_part(request, slot, part, done_ns[index]);
      request.summed_share += part.tokens / batch_tokens;
      request.own_ns += part.tokens / batch_tokens * static_cast<double>(done_ns[index] - step.start_ns);
    }
  }
  return requests;
}

}  // namespace opscope::analyze
