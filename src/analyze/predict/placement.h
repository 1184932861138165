// Where llama.cpp puts each layer, and what moving layers does to a workload.
#pragma once

#include "analyze/predict/workload.h"

namespace opscope::analyze {

constexpr std::string_view kCpuBackend = "CPU";

class Placement {
 public:
  // As recorded: each part of a layer is where its weights are.
  Placement(const Profile& profile, const Workload& recorded);
  // `first_device` takes the layers if the run used none.
  Placement changed_by(const Change& change, const Program& program, const std::string& first_device) const;

  // `kCpuBackend` or a device. Ops outside the layers have none, and stay where they are.
  const std::string* home_of(int layer, bool of_experts) const;
  const std::vector<std::string>& devices() const { return devices_; }
  // The layers, and the output, that are on the CPU; and those of the others whose experts are.
  int layers_on_cpu() const;
  int expert_layers_on_cpu() const;
  // What -ngl must be to leave this many on the CPU.
  int64_t gpu_layers_for(int layers_on_cpu) const;
  bool operator==(const Placement&) const = default;

 private:
  std::map<std::pair<int, bool>, std::string> homes_;  // by layer, and whether of its experts
  std::vector<std::string> devices_;                   // in the order of their layers
  int layers_ = 0;
};

// A layer that moves gets the recorded ops of a like layer that was there already. For want of one it takes its own
// along.
void move_layers(const Placement& from, const Placement& to, Workload& load);

}  // namespace opscope::analyze
