// The steps of applying a change, and what they share.
#pragma once

#include "analyze/predict/apply.h"

namespace opscope::analyze {

class Changer {
 public:
  Changer(const Situation& situation, const Change& change, ChangedWorkload& out)
      : situation_(situation),
        catalog_(situation.catalog),
        recorded_(situation.recorded),
        change_(change),
        out_(out),
        load_(out.load),
        is_decode_(recorded_.stage->phase == Phase::kDecode) {}

 protected:
  void refuse(std::string why) {
    if (out_.obstacle.empty()) out_.obstacle = std::move(why);
  }

  const Situation& situation_;
  model::Catalog& catalog_;
  const Workload& recorded_;
  const Change& change_;
  ChangedWorkload& out_;
  Workload& load_;
  bool is_decode_;
};

// In the order in which they are applied.
void apply_placement(const Situation& situation, const Change& change, ChangedWorkload& out);
void apply_types(const Situation& situation, const Change& change, ChangedWorkload& out);
void apply_sizes(const Situation& situation, const Change& change, ChangedWorkload& out);
// Follows from all three: the time in which weights on the CPU go to a device for each batch.
void apply_uploads(const Situation& situation, const Change& change, ChangedWorkload& out);

}  // namespace opscope::analyze
