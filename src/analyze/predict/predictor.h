// Predicts the rates and the memory of a recorded run after a change.
//
// Each changed op starts from its recorded time. Where the ops can be run, those that matter most are timed in their
// old and their new form, in turns, and the difference carries over. The others are scaled, and corrected by how far
// off scaling was for measured ops of their kind.
#pragma once

#include <deque>

#include "analyze/predict/memory.h"
#include "analyze/predict/scaling.h"

namespace opscope::analyze {

struct OpPair {
  const LoneOp* before = nullptr;  // null if it ran on another kind of backend
  const LoneOp* after = nullptr;
  double before_ns = 0;  // both are rough, and only say how often to run them
  double after_ns = 0;
  double graph_bytes = 0;  // that the backend reads between two uses of one weight
};

struct PairTimes {
  std::optional<double> before_ns;
  std::optional<double> after_ns;
  bool lacks_kernel = false;  // for the new form
};

// Gets the pairs that matter most first, and may give up on the rest.
using Rerun = std::function<std::vector<PairTimes>(const model::Catalog& catalog, std::span<const OpPair> pairs)>;

// From the most certain to the least.
enum class Basis : uint8_t { kRecorded, kMeasured, kScaled, kDatasheet };

struct OpChange {
  std::string name;
  double before_ns = 0;  // per token, as is the next
  double after_ns = 0;
  Basis basis = Basis::kRecorded;
};

struct Prediction {
  const Change* change = nullptr;
  const Stage* stage = nullptr;
  double recorded_rate = 0;            // in tokens a second, once warm
  std::optional<base::Interval> rate;  // nothing if there is an obstacle
  std::string obstacle;
  Basis basis = Basis::kRecorded;       // of most of the difference
  std::optional<double> rule_of_thumb;  // the rate if time followed only the bytes and the bandwidth
  std::vector<OpChange> ops;            // the largest difference first
  std::vector<MemoryNeed> memory;
  std::optional<int64_t> context_tokens = {};  // of all slots together, if the change needs another context

  bool may_fit() const {
    return std::ranges::none_of(memory, [](const MemoryNeed& it) { return it.fits() == false; });
  }
};

class Predictor {
 public:
  // The profile must outlive it.
  explicit Predictor(const Profile& profile);
  // For one stage alone.
  Predictor(const Profile& profile, uint32_t stage);
  Predictor(const Predictor&) = delete;
  Predictor& operator=(const Predictor&) = delete;

  // One for each stage that can be predicted.
  const std::deque<Situation>& situations() const { return situations_; }
  // For each change, and within that for each situation. Without `rerun`, every op is scaled.
  std::vector<Prediction> predict(std::span<const Change> changes, const Rerun& rerun = {});

 private:
  Predictor(const Profile& profile, uint32_t first_stage, uint32_t end_stage);

  const Profile& profile_;
  model::Catalog catalog_;
  std::deque<Workload> workloads_;
  std::deque<model::Context> contexts_;
  std::deque<Placement> placements_;
  std::deque<Situation> situations_;
};

}  // namespace opscope::analyze
