// What the tables, the flame graph and the findings share about samples of call stacks.
#pragma once

#include "analyze/profile/profile.h"

namespace opscope::analyze {

// Time in which a step's own thread was blocked, or in which no sample happened to fall.
constexpr const char* kAsleepOrUnsampled = "(asleep or not sampled)";
constexpr const char* kWhyNoSamples =
    "There are no samples of call stacks here. Record with `opscope run --stacks`, on Linux; the report then names the "
    "setting if the system forbids them.";

std::string note_on_stack_samples(const Profile& profile, int64_t samples);

// Whether it is the host's work outside graphs, which a device has to wait for.
inline bool is_between_graphs(std::optional<Activity> activity) { return activity >= Activity::kSampling; }

// For each stage and op or other place, the calls under it with their CPU time. A place has too few samples to be among
// them unless it has eight.
using CallTrees = std::map<std::pair<uint32_t, std::string>, FlameNode>;
CallTrees call_trees_of(const Profile& profile);

}  // namespace opscope::analyze
