// Tells llama.cpp's requests apart, from the sequences and positions in its batches.
#pragma once

#include "analyze/phases/timeline.h"
#include "base/distribution.h"

namespace opscope::analyze {

struct Request {
  int64_t number = 0;    // from 1, in order of their start
  uint32_t context = 0;  // its number
  int32_t sequence = 0;
  int64_t start_ns = 0;
  bool began_earlier = false;  // than the recording, so its prompt is not known
  int64_t cached_tokens = 0;
  int64_t prompt_tokens = 0;
  int64_t generated_tokens = 0;  // the last of which is never decoded
  // An answer is a batch that gave it tokens. These are when the first and the last were done.
  int64_t answers = 0;
  int64_t first_answer_ns = 0;
  int64_t last_answer_ns = 0;
  // Of the times between two answers.
  double median_gap_ns = 0;
  double p99_gap_ns = 0;
  double longest_gap_ns = 0;
  int64_t batches = 0;
  double summed_share = 0;  // of those batches' tokens
  double own_ns = 0;        // their time, by that share
};

struct Requests {
  std::vector<Request> kept;  // in order of their start
  int64_t count = 0;          // with those that were not kept
};

// A sequence's batches belong to one request for as long as each begins where the one before it ended. The request
// reads its prompt until it first asks for logits, and generates from then on.
class RequestFinder {
 public:
  // Of more requests than `most`, those that took longest are kept.
  explicit RequestFinder(size_t most) : most_(most) {}

  // Pieces come in order. A request counts if `stage_of_step` has a stage for its first step.
  void add(const model::Trace& trace, const Timeline& timeline, const std::vector<uint32_t>& stage_of_step);
  // Whether a request that counts may go on after the latest step that was added.
  bool awaits_more() const;
  Requests finish();

 private:
  struct Slot {
    Request request;
    bool counts = false;
    base::Distribution gaps_ns = {};
    model::BatchSequence last = {};
    bool is_generating = false;
    int64_t last_done_ns = 0;

    bool is_continued_by(const model::BatchSequence& part) const;
    void take(const model::BatchSequence& part, int64_t done_ns);
  };
  struct Context {
    std::map<int32_t, Slot> slots;
    std::optional<int64_t> rests_since_ns;
  };

  void add_batch(const Step& step, const model::Call& call, uint32_t context_number, int64_t done_ns, bool counts);
  void close(Slot& slot);
  void keep_longest();

  size_t most_;
  std::map<uint32_t, Context> contexts_;  // by number
  int64_t latest_step_ns_ = 0;
  int64_t begun_ = 0;
  Requests found_;
};

}  // namespace opscope::analyze
