// A process's plans, stamps and traced kernels, gathered by the ids that splits refer to them with.
#pragma once

#include <unordered_map>

#include "capture/device_records.h"
#include "read/capture/stream/recording.h"

namespace opscope::read {

struct Plan {
  capture::PlanDefinition header;
  std::vector<capture::PlanKernel> kernels;
  std::vector<capture::PlanLaunch> launches;

  bool whole() const { return kernels.size() == header.kernels && launches.size() == header.launches; }
};

struct DeviceRecords {
  explicit DeviceRecords(const RecordedProcess& process);

  // Null unless the ticket's stamps arrived and make sense.
  const std::vector<int64_t>* stamps_of(uint64_t ticket, bool start_stamped = true) const;
  uint64_t plan_of(const capture::DeviceSplit& split) const;

  std::unordered_map<uint64_t, Plan> plans;
  std::unordered_map<uint64_t, std::vector<int64_t>> stamps;
  std::unordered_map<uint64_t, std::vector<capture::Ticks>> launch_steps;
  std::unordered_map<uint32_t, std::string_view> kernel_names;
  std::vector<capture::KernelActivity> activity;
  std::unordered_map<uint64_t, std::vector<capture::QueueCommand>> commands;  // by ticket, in order of their call
  std::vector<capture::QueueCommand> loose_commands;                          // by thread, batch, queue and call
  std::unordered_map<uint32_t, std::string_view> device_names;
  int64_t untimed_commands = 0;

 private:
  void add_command(const capture::QueueCommand& command, bool is_own);
  void derive_stamps(const capture::SharedStamps& shared);
  void derive_plan_and_stamps(uint64_t ticket, std::vector<capture::QueueCommand>& list);

  std::unordered_map<uint64_t, uint64_t> derived_plans_;
};

}  // namespace opscope::read
