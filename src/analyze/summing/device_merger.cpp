#include "analyze/summing/device_merger.h"

#include <numeric>

namespace opscope::analyze {
namespace {

using Kind = PathPart::Kind;

double sum_of(const TimeByPart& times) {
  return std::accumulate(times.begin(), times.end(), 0.0, [](double sum, const auto& it) { return sum + it.second; });
}

// Adds the parts, made smaller if they would not fit into `whole_ns`. What they leave of it is launch gaps. Returns the
// factor by which they were multiplied.
double fill(double whole_ns, const TimeByPart& parts, TimeByPart& sums) {
  const double scale = std::min(whole_ns / std::max(sum_of(parts), 1.0), 1.0);
  for (const auto& [part, ns] : parts) sums[part] += scale * ns;
  sums[{Kind::kLaunch}] += whole_ns - scale * sum_of(parts);
  return scale;
}

class StageFinisher {
 public:
  StageFinisher(const DeviceSums::OfStage& sums, uint32_t index, Profile& profile)
      : sums_(sums), profile_(profile), stage_(profile.stages[index]) {
    for (const SplitTotal& split : profile.splits) {
      if (split.stage != index) continue;
      if (split.on_device && !split_ns_.contains(split.backend)) backends_.push_back(split.backend);
      split_ns_[split.backend] += split.total_ns;
    }
    for (const auto& [key, times] : sums.parallel) {
      const auto& [cohort, backend, device] = key;
      const double weight = cohort == model::kNone ? 1 : profile.cohort_weights[cohort].time;
      members_[backend].insert(device);
      parallel_[device].overlap_ns += weight * times.overlap_ns;
      for (const auto& [part, ns] : times.waited_ns) parallel_[device].waited_ns[part] += weight * ns;
    }
  }

  void finish() {
    if (backends_.empty()) return;
    for (const auto& [part, ns] : sums_.path_ns) {
      const bool is_own_device = part.kind == Kind::kDevice && split_ns_.contains(part.backend);
      if (!is_own_device) stage_.path_ns[part] += ns;
      if (part.kind == Kind::kHostSplit)
        mark_ops_on_path(totals_of({part.backend}), std::min(ns / std::max(split_ns_[part.backend], 1.0), 1.0));
    }
    for (const model::StringId backend : backends_) {
      const std::set<model::StringId>& devices = members_.try_emplace(backend, std::set{backend}).first->second;
      add_to_path(backend, devices);
      const size_t first = stage_.devices.size();
      for (const model::StringId device : devices) add_device(backend, device);
      std::ranges::sort(std::span(stage_.devices).subspan(first), {}, [&](const DeviceTime& it) {
        return std::pair(profile_.catalog.strings[it.backend].size(), profile_.catalog.strings[it.backend]);
      });
    }
    // Such as the time of a piece in which no device worked.
    stage_.path_ns[{Kind::kHost}] += std::max(static_cast<double>(stage_.total_ns) - sum_of(stage_.path_ns), 0.0);
    stage_.works_in_parallel = stage_.devices.size() > 1 || !parallel_.empty();
  }

 private:
  std::vector<OpTotal*> totals_of(const std::set<model::StringId>& devices) const {
    std::vector<OpTotal*> totals;
    for (const uint32_t index : stage_.totals) {
      if (devices.contains(profile_.group_of(profile_.totals[index]).backend))
        totals.push_back(&profile_.totals[index]);
    }
    return totals;
  }

  static void mark_ops_on_path(const std::vector<OpTotal*>& totals, double share) {
    for (OpTotal* total : totals) total->path_ns = share * (total->total_ns - total->beside_path_ns);
  }

  // The ops of the splits that lay on the path are taken to be like those of the backend's other splits.
  void add_to_path(model::StringId backend, const std::set<model::StringId>& devices) {
    const auto found = sums_.path_ns.find({Kind::kDevice, backend});
    const double on_path_ns = found == sums_.path_ns.end() ? 0 : found->second;
    const double share = std::min(on_path_ns / std::max(split_ns_[backend], 1.0), 1.0);
    const std::vector<OpTotal*> totals = totals_of(devices);
    TimeByPart parts;
    for (const OpTotal* total : totals) {
      const model::OpGroup& group = profile_.group_of(*total);
      parts[is_all_reduce(profile_.catalog, group) ? PathPart{Kind::kAllReduce}
                                                   : PathPart{Kind::kDevice, group.backend}] +=
          share * std::max(total->total_ns - total->beside_path_ns - total->wait_ns, 0.0);
    }
    if (const double untimed_ns = untimed_ns_of(backend); untimed_ns > 0)
      parts[{Kind::kDevice, backend}] += totals.empty() ? on_path_ns : share * untimed_ns;
    mark_ops_on_path(totals, share * fill(on_path_ns, parts, stage_.path_ns));
  }

  double untimed_ns_of(model::StringId backend) const {
    const auto found = stage_.untimed_ns.find(backend);
    return found == stage_.untimed_ns.end() ? 0 : static_cast<double>(found->second);
  }

  void add_device(model::StringId backend, model::StringId device) {
    // A few splits without a sample, such as a server's odd batches, leave the busy time all but known.
    constexpr double kMostUntimedShare = 0.05;
    const auto found = sums_.backends.find(backend);
    const SplitTimes splits = found == sums_.backends.end() ? SplitTimes() : found->second;
    DeviceTime time{device, device != backend, splits.in_splits_ns, std::nullopt, splits.waited_ns};
    const ParallelTimes parallel = parallel_.contains(device) ? parallel_[device] : ParallelTimes();
    double op_ns = -parallel.overlap_ns;
    for (const OpTotal* total : totals_of({device})) op_ns += total->total_ns - total->wait_ns;
    const double timed_ns = split_ns_[backend] - untimed_ns_of(backend);
    if (op_ns > 0 && untimed_ns_of(backend) <= kMostUntimedShare * split_ns_[backend]) {
      // A split may end in the next stage, so its time and that of its ops need not be all in this one.
      time.busy_ns = std::min(op_ns / std::max(timed_ns, 1.0), 1.0) * time.in_splits_ns;
      fill(time.in_splits_ns - *time.busy_ns, parallel.waited_ns, time.waited_ns);
    }
    time.waited_ns[{Kind::kHost}] +=
        std::max(static_cast<double>(stage_.total_ns) - splits.in_splits_ns - sum_of(splits.waited_ns), 0.0);
    stage_.devices.push_back(std::move(time));
  }

  const DeviceSums::OfStage& sums_;
  Profile& profile_;
  Stage& stage_;
  std::vector<model::StringId> backends_;  // of its splits on devices, in order of their first
  std::map<model::StringId, double> split_ns_;
  std::map<model::StringId, std::set<model::StringId>> members_;  // the devices of each of those backends
  std::map<model::StringId, ParallelTimes> parallel_;             // by device
};

}  // namespace

void DeviceMerger::add_parts(const TimeByPart& added, TimeByPart& sums) {
  for (const auto& [part, ns] : added) sums[{part.kind, merger_.merged(part.backend)}] += ns;
}

void DeviceMerger::add(const DeviceSums& sums, const std::vector<uint32_t>& stages,
                       const std::vector<uint32_t>& cohorts) {
  for (const auto& [stage, added] : sums.stages) {
    DeviceSums::OfStage& own = stages_[stages[stage]];
    add_parts(added.path_ns, own.path_ns);
    for (const auto& [backend, times] : added.backends) {
      SplitTimes& merged = own.backends[merger_.merged(backend)];
      merged.in_splits_ns += times.in_splits_ns;
      add_parts(times.waited_ns, merged.waited_ns);
    }
    for (const auto& [key, times] : added.parallel) {
      const auto& [cohort, backend, device] = key;
      ParallelTimes& merged = own.parallel[{cohort == model::kNone ? cohort : cohorts[cohort], merger_.merged(backend),
                                            merger_.merged(device)}];
      merged.overlap_ns += times.overlap_ns;
      add_parts(times.waited_ns, merged.waited_ns);
    }
  }
}

void DeviceMerger::finish(Profile& profile) const {
  for (const auto& [stage, sums] : stages_) StageFinisher(sums, stage, profile).finish();
}

}  // namespace opscope::analyze
