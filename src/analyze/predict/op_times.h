// Finds the time of each changed op, once for all the changes and stages that have it.
#pragma once

#include "analyze/predict/predictor.h"

namespace opscope::analyze {

struct OpTime {
  std::optional<double> call_ns;  // nothing if there is no ground for one
  Basis basis = Basis::kRecorded;
  double doubt_ns = 0;
  bool lacks_kernel = false;
};

class OpTimes {
 public:
  OpTimes(model::Catalog& catalog, const model::Run& run) : catalog_(catalog), run_(run) {}

  // Each distinct one is stored once.
  const LoneOp& op_of(const OpWork& work);
  // Call it for each recorded stage, before any op is scaled.
  void note_recorded(const Workload& recorded);
  Scaling scaling_for(const OtherHardware* other) const { return {catalog_, run_, reached_, other}; }
  // Notes that the op is worth running, by its share of `whole_ns`.
  void want(const OpWork& work, double whole_ns, double graph_bytes);
  void measure(const Rerun& rerun);
  OpTime time_of(const OpWork& work, const Scaling& scaling, bool is_from_datasheet);

 private:
  using Key = std::pair<const LoneOp*, const LoneOp*>;
  struct Wanted {
    OpPair pair;
    double share = 0;
    double calls = 0;
    double recorded_ns = 0;  // of all those calls
    PairTimes times = {};
  };

  std::optional<double> measured_ns(const Wanted& wanted, double recorded_ns) const;
  double correction_for(const Key& key, const Scaling& scaling);

  model::Catalog& catalog_;
  const model::Run& run_;
  std::map<std::string, LoneOp> ops_;
  ReachedBandwidths reached_;
  std::map<Key, Wanted> wanted_;
  std::map<Key, double> corrections_;
  double cpu_drift_ = 1;  // the recorded time of the processor's products over their time now
};

}  // namespace opscope::analyze
