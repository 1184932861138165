#include "analyze/serving/request_finder.h"

#include <algorithm>
#include <utility>

namespace opscope::analyze {
namespace {

// Where a program does not mark new requests, a context that rests for this long has nothing to generate.
constexpr int64_t kRestNs = 1'000'000'000;

// A request has ended once it has missed this much. The prompts of others can keep it waiting for either alone.
constexpr int64_t kLongestAbsenceNs = 10'000'000'000;
constexpr int64_t kMostMissedRounds = 64;

// No queue stands still for this long while its server rests.
constexpr int64_t kLongestWaitAtRestNs = 60'000'000'000;

// The weight of each batch in the running mean of those without a prompt.
constexpr double kLatestBatchWeight = 0.25;

// With `n` above 1, the further choices start from a copy of the first one's prompt, and have waited while that was
// read.
void share_prompt(Request& choice, const std::map<int32_t, OpenRequest>& open) {
  for (const auto& [sequence, other] : open) {
    const Request& first = other.request;
    if (first.prompt_tokens == 0 || first.generated_tokens > 2 ||
        first.cached_tokens + first.prompt_tokens != choice.cached_tokens)
      continue;
    choice.times.prefill_ns = choice.start_ns - first.start_ns;
    choice.start_ns = first.start_ns;
    choice.previous_batch_ns = first.previous_batch_ns;
    choice.slot_freed_ns = std::min(choice.slot_freed_ns, first.start_ns);
    return;
  }
}

// Only damaged records give a request a time of weeks, and a few of those would overflow the sums over all requests.
bool has_possible_times(const Request& request) {
  constexpr int64_t kLongestRequestNs = 1'000'000'000'000'000;
  const RequestTimes& parts = request.times;
  const auto times_ns = {request.total_ns(),       request.generation_ns(), request.slot_wait_ns(),
                         request.passed_over_ns(), request.unbatched_ns,    request.answer_stalls_ns,
                         parts.prefill_ns,         parts.stalled_ns,        parts.decode_ns,
                         parts.drafting_ns,        parts.sampling_ns,       parts.shift_ns};
  return std::ranges::all_of(times_ns, [](int64_t ns) { return std::abs(ns) < kLongestRequestNs; });
}

}  // namespace

void RequestFinder::add(const model::Trace& trace, const Timeline& timeline, const Filter& filter) {
  // Within a piece, an exchange's end may be listed before its beginning.
  for (const bool open_ones : {true, false}) {
    for (const model::Exchange& exchange : trace.exchanges) {
      if ((exchange.state == model::Exchange::State::kOpen) == open_ones)
        processes_[exchange.process].arrivals.add(exchange);
    }
  }
  for (const Round& round : rounds_of(trace, timeline)) {
    const uint32_t number = timeline.number_of(round.step->context);
    latest_round_ns_ = std::max(latest_round_ns_, round.step->start_ns);
    const bool counts = filter.admits_time(round.step->start_ns) &&
                        (filter.contexts.empty() || std::ranges::count(filter.contexts, number) > 0);
    add_round(trace, round, number, counts);
  }
  if (!trace.is_last_piece) release_settled();
}

bool RequestFinder::awaits_more() const {
  for (const auto& [number, context] : contexts_) {
    for (const auto& [sequence, open] : context.open) {
      if (open.counts && latest_round_ns_ - open.request.end_ns < kLongestAbsenceNs) return true;
    }
  }
  return false;
}

RoundTimes RequestFinder::divide(const Round& round, const Context& context) {
  const int64_t start_ns = round.step->start_ns;
  const int64_t since_ns = std::min(context.done_ns.value_or(start_ns), start_ns);
  RoundTimes times{{}, start_ns - since_ns, context.usual_batch_ns, context.prompt_request};
  int64_t left_ns = std::max<int64_t>(round.done_ns - since_ns, 0);
  const auto take = [&](int64_t ns) {
    const int64_t taken_ns = std::clamp<int64_t>(ns, 0, left_ns);
    left_ns -= taken_ns;
    return taken_ns;
  };
  times.whole.sampling_ns = take(round.sampling_ns.value_or(0));
  times.whole.drafting_ns = take(round.drafting_before_ns + round.drafting_after_ns);
  times.whole.shift_ns = take(round.step->shift_ns);
  times.whole.decode_ns = left_ns;
  return times;
}

void RequestFinder::add_round(const model::Trace& trace, const Round& round, uint32_t context_number, bool counts) {
  const Step& step = *round.step;
  Context& context = contexts_[context_number];
  context.process = trace.contexts[step.context].process;
  const auto is_restarted = [](const BatchPart& part) { return part.sequence->is_restarted; };
  context.marks_restarts = context.marks_restarts || std::ranges::any_of(round.parts, is_restarted);
  const bool has_rested = context.done_ns && step.start_ns - round.drafting_before_ns - *context.done_ns > kRestNs;
  if (step.phase == Phase::kWarmup || (has_rested && !context.marks_restarts)) close_all(context);
  RoundTimes times = divide(round, context);
  const bool is_first_round = !std::exchange(context.done_ns, std::max(round.done_ns, context.done_ns.value_or(0)));
  if (step.phase == Phase::kWarmup) return;

  std::vector<std::pair<const BatchPart*, OpenRequest*>> members;
  int32_t longest_prompt = 0;
  for (const BatchPart& part : round.parts) {
    if (part.role == PartRole::kDiscarded) continue;
    const model::BatchSequence& it = *part.sequence;
    auto entry = context.open.find(it.sequence);
    if (entry != context.open.end() && entry->second.is_continued_by(part)) {
      RequestTimes missed = context.absences;
      missed.add(entry->second.absences_so_far, -1);
      entry->second.add_absence(missed, context.prompt_request);
    } else {
      if (entry != context.open.end()) close(context, entry->second);
      Request begun{++begun_, context_number, context.process};
      if (trace.spans[step.span].kind == model::SpanKind::kCall) begun.slot = it.sequence;
      begun.start_ns = step.start_ns;
      begun.zero_unix_ms = trace.run.start_unix_ms;
      begun.began_earlier = is_first_round && it.first_position > 0 && !(it.is_restarted && begun.slot);
      begun.cached_tokens = it.first_position;
      begun.slot_freed_ns = begun.slot ? context.freed_ns[it.sequence] : 0;
      begun.latest_prompt_end_ns = context.prompt_done_ns;
      begun.previous_batch_ns = context.batch_start_ns;
      if (it.is_copy && part.generates()) share_prompt(begun, context.open);
      entry = context.open.insert_or_assign(it.sequence, OpenRequest(begun, counts)).first;
    }
    members.emplace_back(&part, &entry->second);
    if (part.generates() || it.tokens <= longest_prompt) continue;
    longest_prompt = it.tokens;
    times.prompt_request = entry->second.request.number;
  }

  RequestTimes absence = times.whole;
  if (round.prompt_tokens > 0) std::swap(absence.stalled_ns, absence.decode_ns);
  context.absences.add(absence);
  context.rounds_so_far = ++processes_[context.process].rounds;
  for (const auto& [part, open] : members) {
    RoundTimes own = times;
    // The longest prompt is itself held up by the next longest.
    for (const auto& [other_part, other] : members) {
      if (own.prompt_request == open->request.number && other != open && !other_part->generates())
        own.prompt_request = other->request.number;
      if (own.prompt_request != open->request.number) break;
    }
    open->add_round(round, *part, own, open->counts ? found_.speculation[context_number] : uncounted_);
    open->absences_so_far = context.absences;
    open->rounds_so_far = context.rounds_so_far;
  }
  const bool only_goes_on = std::ranges::all_of(members, [](auto& it) { return it.second->request.batches > 1; });
  if (counts) found_.speculation[context_number].drafting_ns += times.whole.drafting_ns;
  context.batch_start_ns = step.start_ns;
  if (round.prompt_tokens > 0) {
    context.prompt_done_ns = round.done_ns;
    context.prompt_request = times.prompt_request;
  } else if (only_goes_on && !members.empty()) {
    const auto batch_ns = static_cast<double>(times.whole.decode_ns);
    context.usual_batch_ns = std::lerp(context.usual_batch_ns.value_or(batch_ns), batch_ns, kLatestBatchWeight);
    if (counts) add_to_speculation(round, times, context_number);
  }
}

void RequestFinder::add_to_speculation(const Round& round, const RoundTimes& times, uint32_t context_number) {
  Speculation::Round sum{round.parts.size(), false, 0, times.whole.drafting_ns,
                         times.whole.decode_ns + times.whole.sampling_ns};
  for (const BatchPart& part : round.parts) {
    sum.checks_drafts = sum.checks_drafts || part.role == PartRole::kCheck;
    sum.delivered_tokens += part.delivered.value_or(0);
  }
  found_.speculation[context_number].add_round(sum);
}

void RequestFinder::close(Context& context, OpenRequest& request) {
  if (request.request.slot) context.freed_ns[*request.request.slot] = request.request.end_ns;
  // One that does not count is passed on too, or another could be given its exchange.
  Request closed = request.close();
  closed_tokens_.add(closed);
  if (!request.counts) closed.number = 0;
  processes_[context.process].arrivals.add(closed);
}

void RequestFinder::close_all(Context& context) {
  for (auto& [sequence, request] : context.open) close(context, request);
  context.open.clear();
}

void RequestFinder::release_settled() {
  std::map<uint32_t, int64_t> known_until_ns;
  for (auto& entry : contexts_) {
    Context& context = entry.second;
    int64_t& until_ns = known_until_ns.try_emplace(context.process, latest_round_ns_).first->second;
    for (auto open = context.open.begin(); open != context.open.end();) {
      const bool has_ended = latest_round_ns_ - open->second.request.end_ns > kLongestAbsenceNs &&
                             processes_[context.process].rounds - open->second.rounds_so_far > kMostMissedRounds;
      if (has_ended) close(context, open->second);
      if (!has_ended) until_ns = std::min(until_ns, open->second.request.end_ns);
      open = has_ended ? context.open.erase(open) : std::next(open);
    }
  }
  for (auto& [id, process] : processes_) {
    process.arrivals.release(known_until_ns.try_emplace(id, latest_round_ns_).first->second,
                             [&](const Request& request) { take(request); });
  }
}

void RequestFinder::take(const Request& request) {
  if (request.number == 0 || !has_possible_times(request)) return;
  found_.totals[request.context].add(request);
  found_.kept.push_back(request);
  ++found_.count;
  if (found_.kept.size() / 2 >= most_) keep_longest();
}

void RequestFinder::keep_longest() {
  if (found_.kept.size() <= most_) return;
  const auto end = found_.kept.begin() + static_cast<ptrdiff_t>(most_);
  std::ranges::nth_element(found_.kept, end, std::greater(),
                           [](const Request& it) { return std::pair(it.total_ns(), it.number); });
  found_.kept.erase(end, found_.kept.end());
}

Serving RequestFinder::stand_at(int64_t now_ns, const model::List<model::Process>& processes) {
  const int64_t latest_round_ns = std::exchange(latest_round_ns_, std::max(latest_round_ns_, now_ns));
  std::map<uint32_t, int64_t> running;  // by process, for those that are at work
  std::set<uint32_t> serving_lately;
  for (auto& [number, context] : contexts_) {
    const int64_t rest_ns = now_ns - context.done_ns.value_or(0);
    if (rest_ns < kLongestWaitAtRestNs) serving_lately.insert(context.process);
    if (rest_ns > kLongestAbsenceNs) close_all(context);
    if (rest_ns > kRestNs) continue;
    running[context.process] += std::ranges::count_if(
        context.open, [&](const auto& entry) { return entry.second.rounds_so_far == context.rounds_so_far; });
  }
  Serving serving;
  for (auto& [id, process] : processes_) {
    const bool is_at_work = running.contains(id);
    int64_t in_batch = is_at_work ? running[id] : 0;
    if (const std::optional<int64_t> unanswered = process.arrivals.unanswered()) {
      // A router only passes its requests on, and a process that was killed has left its own unanswered for good.
      const int64_t open = processes[id].ended || !serving_lately.contains(id) ? 0 : *unanswered;
      // A request stays in the latest batch after its reply has gone out.
      if (process.arrivals.knows_all_arrivals()) in_batch = std::min(in_batch, open);
      serving.waiting = serving.waiting.value_or(0) + std::max<int64_t>(open - in_batch, 0);
      if (open == 0 && !is_at_work) release_all_of(id);
    }
    serving.running += in_batch;
  }
  release_settled();
  latest_round_ns_ = latest_round_ns;
  serving.tokens = closed_tokens_;
  for (const auto& [number, context] : contexts_) {
    for (const auto& [sequence, open] : context.open) serving.tokens.add(open.request);
  }
  serving.settled = std::exchange(found_, {}).kept;
  return serving;
}

// For a process that has answered everything, so that nothing is left to wait for.
void RequestFinder::release_all_of(model::ProcessId process) {
  for (auto& [number, context] : contexts_) {
    if (context.process == process) close_all(context);
  }
  processes_[process].arrivals.release(INT64_MAX, [&](const Request& request) { take(request); });
}

Requests RequestFinder::finish() {
  for (auto& [number, context] : contexts_) {
    for (auto& [sequence, open] : context.open) open.request.is_last_in_slot = true;
    close_all(context);
  }
  for (auto& [id, process] : processes_)
    process.arrivals.release(INT64_MAX, [&](const Request& request) { take(request); });
  std::erase_if(found_.speculation, [](const auto& entry) { return !entry.second.was_tried(); });
  keep_longest();
  std::ranges::sort(found_.kept, {}, &Request::number);
  return std::move(found_);
}

}  // namespace opscope::analyze
