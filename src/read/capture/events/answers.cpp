#include "read/capture/events/answers.h"

#include <algorithm>

namespace opscope::read {
namespace {

using namespace capture;

// Takes a process's events in order of time.
class AnswerJoiner {
 public:
  AnswerJoiner(const RecordedProcess& process, const Contexts& contexts, model::Trace& trace)
      : process_(process), contexts_(contexts), trace_(trace), latest_batches_(trace.contexts.size()) {}

  void take(const SequenceMark& mark, uint32_t /*lane*/) {
    model::BatchSequence& next = marks_[{contexts_.find(mark.handle, mark.time), mark.sequence}];
    next.is_restarted |= mark.kind == SequenceMarkKind::kSetSampler || mark.kind == SequenceMarkKind::kBegin;
    next.is_copy |= mark.kind == SequenceMarkKind::kCopy;
    if (mark.kind == SequenceMarkKind::kShift)
      next.shift =
          static_cast<int32_t>(std::clamp<int64_t>(int64_t{next.shift} + mark.positions, -INT32_MAX, INT32_MAX));
  }

  void take(model::CallId id, uint32_t /*lane*/) {
    model::Call& call = trace_.calls[id];
    if (call.context == model::kNone) return;
    latest_batches_[call.context] = id;
    for (model::BatchSequence& part : call.sequences) {
      const auto marked = marks_.extract({call.context, part.sequence});
      if (!marked) continue;
      part.shift = marked.mapped().shift;
      part.is_restarted = marked.mapped().is_restarted;
      part.is_copy = marked.mapped().is_copy;
    }
  }

  void take(const OutputRead& read, uint32_t lane) {
    Reading& reading = readings_[lane] = {};
    const uint32_t context = contexts_.find(read.context, read.time);
    if (context == model::kNone || latest_batches_[context] == model::kNone) return;
    model::Call& call = trace_.calls[latest_batches_[context]];
    model::BatchSequence* part = part_at(call, read.place);
    if (!part) return;
    reading = {&call, part};
    part->was_first_read |= read.place == part->first_output;
    part->read_outputs = std::min(part->read_outputs + 1, std::max(part->outputs, 1));
    if (call.sampling_from_ns == 0) call.sampling_from_ns = process_.clock.ns(read.time);
    call.sampling_until_ns = process_.clock.ns(read.time);
  }

  void take(const TokenShown& shown, uint32_t lane) {
    const auto [call, part] = readings_[lane];
    if (!part || part->shown_tokens >= part->read_outputs) return;
    ++part->shown_tokens;
    call->sampling_until_ns = part->shown_ns = process_.clock.ns(shown.time);
  }

 private:
  struct Reading {
    model::Call* call = nullptr;
    model::BatchSequence* part = nullptr;
  };

  // The part whose outputs begin nearest before that place in the batch.
  static model::BatchSequence* part_at(model::Call& call, int32_t place) {
    model::BatchSequence* found = nullptr;
    for (model::BatchSequence& part : call.sequences) {
      const bool may_hold = part.outputs != 0 && part.first_output >= 0 && (place < 0 || part.first_output <= place);
      if (may_hold && (!found || part.first_output > found->first_output)) found = &part;
    }
    return found;
  }

  const RecordedProcess& process_;
  const Contexts& contexts_;
  model::Trace& trace_;
  std::vector<model::CallId> latest_batches_;                           // by context
  std::map<std::pair<uint32_t, int32_t>, model::BatchSequence> marks_;  // by context and sequence, for its next batch
  std::map<uint32_t, Reading> readings_;                                // each lane's latest
};

}  // namespace

void Answers::join_to_batches(const RecordedProcess& process, const Contexts& contexts, model::Trace& trace) {
  const auto order_of = [](const Event& event) { return std::pair(event.time, event.record.index()); };
  if (!std::ranges::is_sorted(events_, {}, order_of)) std::ranges::stable_sort(events_, {}, order_of);
  AnswerJoiner joiner(process, contexts, trace);
  for (const Event& event : events_)
    std::visit([&](const auto& record) { joiner.take(record, event.lane); }, event.record);
}

}  // namespace opscope::read
