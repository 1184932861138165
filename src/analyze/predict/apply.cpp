#include "analyze/predict/apply.h"

#include "analyze/predict/changer.h"

namespace opscope::analyze {

ChangedWorkload apply_change(const Situation& situation, const Change& change) {
  const Workload& recorded = situation.recorded;
  ChangedWorkload out{recorded, situation.placement, 0, ""};
  for (size_t i = 0; i < recorded.ops.size(); ++i) out.load.ops[i].origin = &recorded.ops[i];
  for (const auto apply : {apply_placement, apply_types, apply_sizes, apply_uploads}) apply(situation, change, out);
  out.doubt_ns += (std::abs(out.load.gaps_ns - recorded.gaps_ns) + std::abs(out.load.host_ns - recorded.host_ns)) / 2;
  return out;
}

}  // namespace opscope::analyze
