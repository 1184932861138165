#include "analyze/phases/requests.h"

#include <algorithm>
#include <utility>

#include "analyze/phases/llama_phases.h"

namespace opscope::analyze {
namespace {

using model::BatchSequence;
using model::kNone;

// A context that rests for this long has nothing to generate.
constexpr int64_t kRestNs = 1'000'000'000;

// A request that has been in no batch for this long has ended. Others' prompts can keep one waiting for seconds.
constexpr int64_t kLongestAbsenceNs = 10'000'000'000;

bool is_draft(const BatchSequence& part) { return part.tokens > 1 && part.outputs == part.tokens; }

// When each step's results had been read and sampled.
std::vector<int64_t> find_done_times(const model::Trace& trace, const Timeline& timeline) {
  std::vector<int64_t> done_ns(timeline.steps.size());
  for (size_t i = 0; i < trace.spans.size(); ++i) {
    if (timeline.step_of[i] != kNone)
      done_ns[timeline.step_of[i]] = std::max(done_ns[timeline.step_of[i]], trace.spans[i].end_ns());
  }
  return done_ns;
}

}  // namespace

bool RequestFinder::Slot::is_continued_by(const BatchSequence& part) const {
  const int64_t next = int64_t{last.first_position} + last.tokens;
  // What follows a draft begins where the draft was rejected.
  const bool follows = part.first_position == next ||
                       (is_draft(last) && part.first_position > last.first_position && part.first_position < next);
  return follows && (!is_generating || part.tokens == 1 || is_draft(part));
}

void RequestFinder::Slot::take(const BatchSequence& part, int64_t done_ns) {
  // Where batches do not say what they want, the first lone token ends the prompt.
  if (part.outputs < 0 && part.tokens == 1 && request.batches > 0) is_generating = true;
  if (!is_generating) {
    request.prompt_tokens += part.tokens;
    request.answers = 0;
    is_generating = part.outputs > 0;
  }
  if (part.outputs != 0) {
    if (request.answers++ == 0) request.first_answer_ns = done_ns;
    if (request.answers > 1) gaps_ns.add(static_cast<float>(std::max<int64_t>(done_ns - request.last_answer_ns, 0)));
    request.last_answer_ns = done_ns;
  }
  const int64_t end = int64_t{part.first_position} + (is_draft(part) && request.batches > 0 ? 1 : part.tokens);
  request.generated_tokens = request.answers == 0 ? 0 : end - request.cached_tokens - request.prompt_tokens + 1;
  last = part;
  last_done_ns = done_ns;
  ++request.batches;
}

void RequestFinder::add(const model::Trace& trace, const Timeline& timeline,
                        const std::vector<uint32_t>& stage_of_step) {
  std::vector<bool> is_benchmark;
  for (const model::Process& process : trace.run.processes) is_benchmark.push_back(is_llama_bench(process));
  const std::vector<int64_t> done_ns = find_done_times(trace, timeline);
  for (uint32_t index = 0; index < timeline.steps.size(); ++index) {
    const Step& step = timeline.steps[index];
    const model::Span& span = trace.spans[step.span];
    if (!step.is_own || step.context == kNone || span.kind != model::SpanKind::kCall || step.phase == Phase::kLoad ||
        is_benchmark[trace.contexts[step.context].process])
      continue;
    latest_step_ns_ = std::max(latest_step_ns_, span.start_ns);
    add_batch(step, trace.calls[span.call()], timeline.number_of(step.context), done_ns[index],
              stage_of_step[index] != kNone);
  }
}

bool RequestFinder::awaits_more() const {
  for (const auto& [number, context] : contexts_) {
    for (const auto& [sequence, slot] : context.slots) {
      if (slot.counts && latest_step_ns_ - slot.last_done_ns < kLongestAbsenceNs) return true;
    }
  }
  return false;
}

void RequestFinder::add_batch(const Step& step, const model::Call& call, uint32_t context_number, int64_t done_ns,
                              bool counts) {
  Context& context = contexts_[context_number];
  const std::optional<int64_t> rested_ns = std::exchange(context.rests_since_ns, done_ns);
  if (step.phase == Phase::kWarmup || (rested_ns && step.start_ns - *rested_ns > kRestNs)) {
    for (auto& [sequence, slot] : context.slots) close(slot);
    context.slots.clear();
  }
  if (step.phase == Phase::kWarmup) return;
  double batch_tokens = 0;
  for (const BatchSequence& part : call.sequences) batch_tokens += part.tokens;
  for (const BatchSequence& part : call.sequences) {
    auto [entry, is_new] = context.slots.try_emplace(part.sequence);
    Slot& slot = entry->second;
    if (is_new || !slot.is_continued_by(part)) {
      close(slot);
      slot = {{++begun_, context_number, part.sequence, step.start_ns, !rested_ns && part.first_position > 0,
               part.first_position},
              counts};
    }
    slot.take(part, done_ns);
    slot.request.summed_share += part.tokens / batch_tokens;
    slot.request.own_ns += part.tokens / batch_tokens * static_cast<double>(done_ns - step.start_ns);
  }
}

void RequestFinder::close(Slot& slot) {
  if (!slot.counts) return;
  Request& request = found_.kept.emplace_back(slot.request);
  ++found_.count;
  if (!slot.gaps_ns.empty()) {
    request.median_gap_ns = slot.gaps_ns.percentile(0.5);
    request.p99_gap_ns = slot.gaps_ns.percentile(0.99);
    request.longest_gap_ns = slot.gaps_ns.most();
  }
  if (found_.kept.size() / 2 >= most_) keep_longest();
}

void RequestFinder::keep_longest() {
  if (found_.kept.size() <= most_) return;
  const auto end = found_.kept.begin() + static_cast<ptrdiff_t>(most_);
  std::ranges::nth_element(found_.kept, end, std::greater(),
                           [](const Request& it) { return std::pair(it.last_answer_ns - it.start_ns, it.number); });
  found_.kept.erase(end, found_.kept.end());
}

Requests RequestFinder::finish() {
  for (auto& [number, context] : contexts_) {
    for (auto& [sequence, slot] : context.slots) close(slot);
  }
  keep_longest();
  std::ranges::sort(found_.kept, {}, &Request::number);
  return std::move(found_);
}

}  // namespace opscope::analyze
