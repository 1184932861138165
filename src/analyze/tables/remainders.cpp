#include "analyze/tables/remainders.h"

namespace opscope::analyze {

double between_ops_ns(const Stage& stage) {
  int64_t timed_ns =
      stage.budget[Activity::kDeviceSplit] + stage.budget[Activity::kHostSplit] + stage.budget[Activity::kInGraph];
  for (const auto& [backend, ns] : stage.untimed_ns) timed_ns -= ns;
  return static_cast<double>(timed_ns) - stage.op_ns - stage.cold_ns - stage.compile_between_kernels_ns;
}

std::vector<Remainder> remainders_of(const Profile& profile, const Stage& stage) {
  if (!profile.catalog.run.covers_all_time) return {};
  const auto spent = [&](Activity activity) { return static_cast<double>(stage.budget[activity]); };
  std::vector<Remainder> remainders;
  for (const auto& [backend, ns] : stage.untimed_ns)
    remainders.push_back({"(ops not timed)", profile.catalog.strings[backend], static_cast<double>(ns)});
  remainders.push_back({"(cold calls)", "", stage.cold_ns});
  remainders.push_back({"(compiling)", "", stage.compile_between_kernels_ns});
  remainders.push_back({"(in graph, between ops)", "", between_ops_ns(stage)});
  remainders.push_back({stage.phase == Phase::kLoad ? "(loading)" : "(graph building)", "", spent(Activity::kInCall)});
  remainders.push_back({"(sampling)", "", spent(Activity::kSampling)});
  remainders.push_back({"(between graphs)", "", spent(Activity::kBetween)});
  // Devices that work at the same time can have more op time than the graph lasted.
  std::erase_if(remainders, [](const Remainder& remainder) { return remainder.ns < 1; });
  return remainders;
}

}  // namespace opscope::analyze
