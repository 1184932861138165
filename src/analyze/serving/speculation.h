// How much of a context's drafts was accepted, what they cost, and whether they paid.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/distribution.h"

namespace opscope::analyze {

// Whether drafts pay is judged against the run's own batches without a draft, of as many requests. Most runs have some:
// at the end of an answer, or where no draft was found. Failing those, a batch without a draft is known only to take no
// longer than one with.
class Speculation {
 public:
  struct Position {
    int64_t drafted = 0;
    int64_t accepted = 0;
  };
  // A round that holds no prompt.
  struct Round {
    size_t requests = 0;
    bool checks_drafts = false;
    int64_t delivered_tokens = 0;
    int64_t drafting_ns = 0;
    int64_t batch_ns = 0;  // and all else
  };
  struct Gain {
    double speedup = 1;           // against no drafts
    bool is_upper_bound = false;  // the true one may be smaller
    double lost_ns = 0;           // summed over the requests; negative for a gain
  };

  void add_draft(int32_t drafted, int32_t accepted);
  void add_round(const Round& round);
  bool was_tried() const { return drafted_tokens > 0 || drafting_ns > 0; }
  std::optional<Gain> gain() const;

  int64_t drafts = 0;
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;
  bool has_unknown_tokens = false;
  std::vector<Position> positions;
  int64_t drafting_ns = 0;
  int64_t checking_ns = 0;

 private:
  struct Rounds {
    base::Distribution plain_ns;
    int64_t plain_count = 0;
    double checks_ns = 0;
    int64_t check_count = 0;
    double checked_tokens = 0;  // that the checks delivered
    double drafting_ns = 0;
  };

  std::map<size_t, Rounds> rounds_;  // by the number of requests in them
};

}  // namespace opscope::analyze
