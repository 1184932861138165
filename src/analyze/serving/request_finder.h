// Tells a language model's requests apart, from the sequences and positions in its batches.
#pragma once

#include "analyze/pieces/filter.h"
#include "analyze/serving/arrivals.h"
#include "analyze/serving/open_request.h"

namespace opscope::analyze {

// How a server stands at one moment.
struct Serving {
  TokenCounts tokens;  // so far, with those of the requests that are still being answered
  int64_t running = 0;
  std::optional<int64_t> waiting;  // known only where HTTP requests are recorded
  std::vector<Request> settled;    // since the previous moment: they have ended, and have their arrivals
};

class RequestFinder {
 public:
  // Of more requests than `most`, those that took longest are kept.
  explicit RequestFinder(size_t most) : most_(most) {}

  // Pieces come in order. A request counts if its first batch is within the filter's time and contexts.
  void add(const model::Trace& trace, const Timeline& timeline, const Filter& filter);
  // Whether a request that counts may go on after the latest step that was added.
  bool awaits_more() const;
  Requests finish();
  // In place of `finish`, from time to time, for a run that goes on. No step that began before `now_ns` is still to
  // come.
  Serving stand_at(int64_t now_ns, const model::List<model::Process>& processes);

 private:
  struct Context {
    model::ProcessId process = 0;
    std::map<int32_t, OpenRequest> open;   // by sequence
    std::map<int32_t, int64_t> freed_ns;   // when each slot's latest closed request ended
    std::optional<int64_t> done_ns;        // its latest round's
    int64_t batch_start_ns = 0;            // likewise
    int64_t prompt_done_ns = 0;            // of the latest round with a prompt
    int64_t prompt_request = 0;            // likewise
    std::optional<double> usual_batch_ns;  // without a prompt
    RequestTimes absences;                 // what a request that was in none of the rounds would have waited for
    int64_t rounds_so_far = 0;             // of its process, after its latest round
    bool marks_restarts = false;
  };
  struct Process {
    ArrivalMatcher arrivals;
    int64_t rounds = 0;
  };

  void add_round(const model::Trace& trace, const Round& round, uint32_t context_number, bool counts);
  static RoundTimes divide(const Round& round, const Context& context);
  void add_to_speculation(const Round& round, const RoundTimes& times, uint32_t context_number);
  void close(Context& context, OpenRequest& request);
  void close_all(Context& context);
  void release_settled();
  void release_all_of(model::ProcessId process);
  void take(const Request& request);
  void keep_longest();

  size_t most_;
  std::map<uint32_t, Context> contexts_;  // by number
  std::map<uint32_t, Process> processes_;
  int64_t latest_round_ns_ = 0;
  int64_t begun_ = 0;
  TokenCounts closed_tokens_;
  Speculation uncounted_;
  Requests found_;
};

}  // namespace opscope::analyze
