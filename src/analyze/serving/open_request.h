// A request that may get further batches.
#pragma once

#include "analyze/serving/request.h"
#include "analyze/serving/rounds.h"

namespace opscope::analyze {

// How the time of one round divides.
struct RoundTimes {
  RequestTimes whole;              // with all of the batch as `decode_ns`
  int64_t before_batch_ns = 0;     // what lay between the previous round and this one's batch
  std::optional<double> usual_ns;  // that a batch without a prompt has lately taken
  int64_t prompt_request = 0;      // the number of the one with the most prompt tokens in the batch
};

class OpenRequest {
 public:
  OpenRequest(const Request& begun, bool counts) : request(begun), counts(counts) {}

  // A sequence's batches belong to one request for as long as each goes on from the one before. A prompt's do not go on
  // from an answer's.
  bool is_continued_by(const BatchPart& part) const;
  // Rounds that it was not in.
  void add_absence(const RequestTimes& times, int64_t prompt_request);
  void add_round(const Round& round, const BatchPart& part, const RoundTimes& times, Speculation& speculation);
  Request close();

  Request request;
  bool counts;  // it began within the filter
  // As they stood after its latest round.
  RequestTimes absences_so_far = {};
  int64_t rounds_so_far = 0;

 private:
  void add_times(const Round& round, const BatchPart& part, const RoundTimes& times);
  void add_stall(int64_t ns, int64_t by_request);
  void add_prompt(const model::BatchSequence& part);
  void add_draft(const BatchPart& part, Speculation& speculation);

  model::BatchSequence last_ = {};
  PartRole last_role_ = PartRole::kPrompt;
  bool was_rolled_back_ = false;
  bool is_generating_ = false;
  bool has_changed_ = false;  // against earlier prompts
  base::Distribution gaps_ns_;
  int64_t after_last_token_ns_ = 0;  // in its latest round; negative if the token came after that
  int64_t stall_since_token_ns_ = 0;
  std::pair<int64_t, int64_t> latest_stall_;  // its length so far, and the request that causes it
  int64_t worst_stall_ns_ = 0;
};

}  // namespace opscope::analyze
