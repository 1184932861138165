#include "read/capture/device/device_records.h"

#include <bit>

namespace opscope::read {

using namespace capture;

constexpr uint64_t kClockMask = (uint64_t{1} << 62) - 1;

DeviceRecords::DeviceRecords(const RecordedProcess& process) {
  // A plan's id is a hash of its contents, so a repeat in a later segment adds nothing.
  Plan open;
  std::vector<SharedStamps> shared_stamps;
  const auto keep_if_whole = [&] {
    if (open.whole()) plans.try_emplace(open.header.plan, open);
  };
  process.for_each_event(
      RecordSet<KernelActivity, DeviceStamps, PlanLaunch, PlanKernel, PlanDefinition, LaunchTimes, KernelName,
                QueueCommand, QueueDevice, SharedStamps>(),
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
          [&](const SharedStamps& shared) { shared_stamps.push_back(shared); },
          [&](const KernelName& name) { kernel_names[name.id] = name.name; },
          [&](const QueueCommand& command) {
            add_command(command, command.called >= process.own_from && command.called < process.own_until);
          },
          [&](const QueueDevice& device) { device_names[device.device] = device.name; },
          [&](KernelActivity kernel) {
            kernel.start_ns &= kClockMask;
            kernel.duration_ns &= kClockMask >> 20;
            activity.push_back(kernel);
          },
      });
  for (const SharedStamps& shared : shared_stamps) derive_stamps(shared);
  for (auto& [ticket, list] : commands) derive_plan_and_stamps(ticket, list);
  std::ranges::stable_sort(loose_commands, {},
                           [](const QueueCommand& it) { return std::tuple(it.thread, it.batch, it.queue, it.called); });
}

void DeviceRecords::add_command(const QueueCommand& command, bool is_own) {
  constexpr int64_t kLongestNs = 100'000'000'000'000;
  if (!command.timed || command.kind > CommandKind::kCopy || command.until_end_ns > kLongestNs ||
      command.until_start_ns < -kLongestNs || command.until_start_ns > command.until_end_ns) {
    untimed_commands += is_own ? 1 : 0;
    return;
  }
  if (command.ticket == 0 && !is_own) return;
  QueueCommand& kept = (command.ticket ? commands[command.ticket] : loose_commands).emplace_back(command);
  kept.queued_ns &= kClockMask >> 1;
  kept.until_submitted_ns = std::clamp<int64_t>(kept.until_submitted_ns, 0, std::max<int64_t>(kept.until_start_ns, 0));
}

// So that a part of a tensor split reads like a split with stamps of its own.
void DeviceRecords::derive_stamps(const SharedStamps& shared) {
  const auto all = stamps.find(shared.shared_ticket);
  if (all == stamps.end() || shared.count == 0 || size_t{shared.first} + shared.count > all->second.size()) return;
  const std::span<const int64_t> own = std::span(all->second).subspan(shared.first, shared.count);
  std::vector<int64_t> values = {own.front(), shared.has_end ? own.back() : std::ranges::max(own)};
  values.insert(values.end(), own.begin(), own.end() - (shared.has_end ? 1 : 0));
  stamps[shared.ticket] = std::move(values);
}

// So that a split on OpenCL reads like one that was stamped around each launch.
void DeviceRecords::derive_plan_and_stamps(uint64_t ticket, std::vector<QueueCommand>& list) {
  std::ranges::stable_sort(list, {}, &QueueCommand::called);
  Plan plan;
  std::vector<int64_t> values = {INT64_MAX, INT64_MIN};
  uint64_t hash = 0;
  for (const QueueCommand& command : list) {
    for (const uint64_t word : std::initializer_list<uint64_t>{
             std::hash<std::string_view>()(command.name), command.node, command.global[0], command.global[1],
             command.global[2], command.local[0], command.local[1], command.local[2]}) {
      hash = std::rotl((hash ^ word) * 0x9E3779B97F4A7C15, 29);
    }
    plan.launches.push_back(
        {0, command.node, static_cast<uint32_t>(plan.kernels.size()), command.global, command.local});
    plan.kernels.push_back({0, command.name});
    const auto queued_ns = static_cast<int64_t>(command.queued_ns);
    values.insert(values.end(), {queued_ns + command.until_start_ns, queued_ns + command.until_end_ns});
    values[stamp::kStart] = std::min(values[stamp::kStart], queued_ns + command.until_start_ns);
    values[stamp::kEnd] = std::max(values[stamp::kEnd], values.back());
  }
  derived_plans_[ticket] = plan.header.plan = hash;
  plans.try_emplace(hash, std::move(plan));
  stamps[ticket] = std::move(values);
}

uint64_t DeviceRecords::plan_of(const DeviceSplit& split) const {
  const auto derived = derived_plans_.find(split.ticket);
  return derived == derived_plans_.end() ? split.plan : derived->second;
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
