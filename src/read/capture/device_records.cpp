#include "read/capture/device_records.h"

namespace opscope::read {

using namespace capture;

DeviceRecords::DeviceRecords(const RecordedProcess& process) {
  // A plan's id is a hash of its contents, so a repeat in a later segment adds nothing.
  Plan open;
  const auto keep_if_whole = [&] {
    if (open.whole()) plans.try_emplace(open.header.plan, open);
  };
  constexpr uint64_t kClockMask = (uint64_t{1} << 62) - 1;
  process.for_each_event(
      RecordSet<KernelActivity, DeviceStamps, PlanLaunch, PlanKernel, PlanDefinition, LaunchTimes, KernelName>(),
      Overloaded{
          [&](const PlanDefinition& header) {
            open = {header, {}, {}};
          },
          [&](const PlanKernel& kernel) {
            if (kernel.plan == open.header.plan) open.kernels.push_back(kernel);
          },
          [&](const PlanLaunch& launch) {
            if (launch.plan != open.header.plan || launch.kernel >= open.kernels.size()) return;
            open.launches.push_back(launch);
            keep_if_whole();
          },
          [&](const DeviceStamps& record) {
            std::vector<int64_t>& values = stamps[record.ticket];
            if (record.first != values.size()) return;
            for (const int64_t step : record.steps) {
              const uint64_t previous = values.empty() ? 0 : static_cast<uint64_t>(values.back());
              values.push_back(static_cast<int64_t>((previous + static_cast<uint64_t>(step)) & kClockMask));
            }
          },
          [&](const LaunchTimes& times) {
            std::vector<Ticks>& steps = launch_steps[times.ticket];
            steps.insert(steps.end(), times.steps.begin(), times.steps.end());
          },
          [&](const KernelName& name) { kernel_names[name.id] = name.name; },
          [&](KernelActivity kernel) {
            kernel.start_ns &= kClockMask;
            kernel.duration_ns &= kClockMask >> 20;
            activity.push_back(kernel);
          },
      });
}

const std::vector<int64_t>* DeviceRecords::stamps_of(uint64_t ticket, bool start_stamped) const {
  const auto found = stamps.find(ticket);
  if (found == stamps.end() || found->second.size() <= stamp::kEnd) return nullptr;
  const std::vector<int64_t>& values = found->second;
  constexpr int64_t kLongestSplitNs = 100'000'000'000'000;
  const int64_t duration_ns = start_stamped ? values[stamp::kEnd] - values[stamp::kStart] : 0;
  return duration_ns >= 0 && duration_ns < kLongestSplitNs ? &values : nullptr;
}

}  // namespace opscope::read
