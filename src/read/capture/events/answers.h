// Joins what a program did between its batches to the sequences of those batches.
#pragma once

#include <variant>

#include "capture/serving_records.h"
#include "read/capture/events/contexts.h"

namespace opscope::read {

// A program may compute on one thread and sample on another, so the records of all its threads are gathered first.
class Answers {
 public:
  void add_batch(model::CallId call, capture::Ticks time) { events_.push_back({time, 0, call}); }
  void add(const capture::SequenceMark& mark) { events_.push_back({mark.time, 0, mark}); }
  void add(const capture::OutputRead& read, uint32_t lane) { events_.push_back({read.time, lane, read}); }
  void add(const capture::TokenShown& shown, uint32_t lane) { events_.push_back({shown.time, lane, shown}); }

  void join_to_batches(const RecordedProcess& process, const Contexts& contexts, model::Trace& trace);

 private:
  struct Event {
    capture::Ticks time = 0;
    uint32_t lane = 0;
    // In the order in which they count when they have the same time.
    std::variant<capture::SequenceMark, model::CallId, capture::OutputRead, capture::TokenShown> record;
  };

  std::vector<Event> events_;
};

}  // namespace opscope::read
