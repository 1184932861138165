#include "record/device/launch_plan.h"

#include <algorithm>

namespace opscope::record::device {

static_assert(sizeof(Launch) == 56, "hashed as words, so it must have no padding");

uint64_t new_ticket() {
  static std::atomic<uint64_t> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

void LaunchPlan::clear() {
  launches_.clear();
  hash_ = 0;
}

void LaunchPlan::add(const Launch& launch) {
  launches_.push_back(launch);
  hash_ = mix(hash_, hash_words(&launch, sizeof launch / 8));
}

void LaunchPlan::open_with_barrier() {
  hash_ = mix(hash_, 1);
  if (!launches_.empty()) launches_.front().after_barrier = 1;
}

void LaunchPlan::append(const LaunchPlan& other) {
  launches_.insert(launches_.end(), other.launches_.begin(), other.launches_.end());
  hash_ = mix(hash_, other.hash_);
}

uint64_t LaunchPlan::announce(Lane& lane, KernelCatalogue& catalogue) const {
  constexpr size_t kMaxNameBytes = 4096;
  if (!lane.needs_definition(hash_)) return hash_;
  std::vector<const Launch*> kernels;
  const auto index_of = [&](const Launch& launch) {
    const auto is_same = [&](const Launch* other) {
      return other->function == launch.function && other->name == launch.name;
    };
    return static_cast<uint32_t>(std::ranges::find_if(kernels, is_same) - kernels.begin());
  };
  for (const Launch& launch : launches_) {
    if (index_of(launch) == kernels.size()) kernels.push_back(&launch);
  }
  lane.events.add(
      capture::PlanDefinition{hash_, static_cast<uint32_t>(kernels.size()), static_cast<uint32_t>(launches_.size())});
  for (const Launch* kernel : kernels) {
    const KernelFacts facts = kernel->name ? KernelFacts{kernel->name} : catalogue.describe(kernel->function);
    lane.events.add(
        capture::PlanKernel{hash_, facts.name.substr(0, kMaxNameBytes), facts.registers, facts.static_shared_bytes});
  }
  for (const Launch& launch : launches_) {
    lane.events.add(capture::PlanLaunch{hash_, launch.node, index_of(launch), launch.grid, launch.block,
                                        launch.dynamic_shared_bytes, launch.after_barrier != 0, launch.stream});
  }
  return hash_;
}

}  // namespace opscope::record::device
