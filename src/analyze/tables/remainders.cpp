#include "analyze/tables/remainders.h"

namespace opscope::analyze {

std::vector<Remainder> remainders_of(const Profile& profile, const Stage& stage) {
  if (!profile.catalog.run.covers_all_time) return {};
  const auto spent = [&](Activity activity) { return static_cast<double>(stage.budget[activity]); };
  std::vector<Remainder> remainders;
  double in_graph_ns =
      spent(Activity::kDeviceSplit) + spent(Activity::kHostSplit) + spent(Activity::kInGraph) - stage.op_ns;
  for (const auto& [backend, ns] : stage.untimed_ns) {
    remainders.push_back({"(ops not timed)", profile.catalog.strings[backend], static_cast<double>(ns)});
    in_graph_ns -= static_cast<double>(ns);
  }
  const double compile_ns = stage.compile_between_kernels_ns;
  remainders.push_back({"(compiling)", "", compile_ns});
  remainders.push_back({"(in graph, between ops)", "", in_graph_ns - compile_ns});
  remainders.push_back({stage.phase == Phase::kLoad ? "(loading)" : "(graph building)", "", spent(Activity::kInCall)});
  remainders.push_back({"(sampling)", "", spent(Activity::kSampling)});
  remainders.push_back({"(between graphs)", "", spent(Activity::kBetween)});
  // Devices that work at the same time can have more op time than the graph lasted.
  std::erase_if(remainders, [](const Remainder& remainder) { return remainder.ns < 1; });
  return remainders;
}

}  // namespace opscope::analyze
