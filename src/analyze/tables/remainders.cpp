#include "analyze/tables/remainders.h"

namespace opscope::analyze {

double between_ops_ns(const Stage& stage) {
  if (stage.works_in_parallel) return stage.on_path_ns(PathPart::Kind::kLaunch) - stage.cold_ns;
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
  for (const Activity activity : {Activity::kInCall, Activity::kSampling, Activity::kBetween})
    remainders.push_back({name_of_place(activity, stage.phase), "", spent(activity)});
  std::erase_if(remainders, [](const Remainder& remainder) { return remainder.ns < 1; });
  return remainders;
}

}  // namespace opscope::analyze
