#include "record/vulkan/split_timer.h"

#include <utility>

#include "record/core/session.h"
#include "record/device/stamp_ring.h"

namespace opscope::record::vulkan {
namespace {

// What one timestamp slows the program by, for the budget. Measured on an H200, and rounded up.
constexpr double kStampCostNs = 1'500;

}  // namespace

void SplitTimer::begin_split(const ggml::DeviceSplit& split) {
  lane_ = &split.lane;
  record_ = {};
  open_ = {};
  unstamped_ = VK_NULL_HANDLE;
  after_barrier_ = has_launched_ = has_ended_commands_ = false;
  const uint64_t kind = mix(latest_kind_.find(split.graph, split.library.uid_of(split.graph)), split.sampling_era);
  part_of_ = split.part_of;
  open_.has_launches =
      part_of_ ? part_of_->is_sampled
               : mode_ != device::Mode::kSampled ||
                     sampler_.choose(kind, split.graph_serial, monotonic_ns()) != ggml::Sampler::Choice::kSkip;
  is_stamped_ = part_of_ ? open_.has_launches : pacer_.stamps_end(monotonic_ns(), open_.has_launches);
  if (part_of_) part_of_->launched_plain_kernels = true;
  end_guess_.begin_split(kind);
  plan_.clear();
  nodes_.stop();
  if (open_.has_launches) nodes_.start(split.library, split.graph);
}

void SplitTimer::stamp(VkCommandBuffer commands, VkPipelineStageFlagBits stage) {
  open_.whole = open_.whole && queries_->stamp(open_.series, commands, stage);
}

void SplitTimer::stamp_end(VkCommandBuffer commands) {
  stamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT);
  end_guess_.saw_end_stamp();
}

void SplitTimer::before_launch(Device& device, VkCommandBuffer commands) {
  if (!device_ && device.can_stamp) {
    device_ = &device;
    queries_.emplace(device);
    // Each scale has an origin of its own, and so counts as another clock.
    static std::atomic<uint32_t> last_clock = capture::kFirstVulkanDevice;
    clock_number_ = ++last_clock;
    scale_.emplace(device.valid_bits, device.ns_per_tick);
  }
  if (&device != device_) {
    if (device.can_stamp) return;
    return note("vulkan-timestamps",
                "This Vulkan device has no timestamps that can be reset from the host, so its ops were not timed. "
                "Run with --gpu off --step.");
  }
  const bool is_first = !std::exchange(has_launched_, true);
  if (is_first) {
    record_.ticket = open_.ticket = is_stamped_ ? device::new_ticket() : 0;
    record_.device = clock_number_;
    record_.submitted = Clock::now();
    open_.submitted_ns = monotonic_ns();
  }
  if (mode_ == device::Mode::kExact && !after_barrier_) {
    constexpr VkPipelineStageFlags kAll = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    device.next.barrier(commands, kAll, kAll, 0, 0, nullptr, 0, nullptr, 0, nullptr);
    saw_barrier();
  }
  // The first waits for what was queued before the split, such as its inputs.
  if ((is_first && is_stamped_) || open_.has_launches)
    stamp(commands, is_first ? VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT : VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT);
}

void SplitTimer::after_launch(const Device& device, VkCommandBuffer commands, device::Launch launch) {
  if (&device != device_) return;
  end_guess_.saw_launch();
  if (!open_.has_launches) {
    unstamped_ = commands;
    return;
  }
  stamp_end(commands);
  launch.node = nodes_.saw_launch();
  launch.after_barrier = std::exchange(after_barrier_, false);
  plan_.add(launch);
}

void SplitTimer::before_end(VkCommandBuffer commands) {
  if (commands != unstamped_) return;
  unstamped_ = VK_NULL_HANDLE;
  // With no stamp to show it, the device is taken to start when the first commands are handed over.
  if (!is_stamped_ && !std::exchange(has_ended_commands_, true)) record_.submitted = Clock::now();
  if (is_stamped_ && end_guess_.may_be_at_end()) stamp_end(commands);
}

void SplitTimer::abandon_split() {
  lane_ = nullptr;
  nodes_.stop();
}

void SplitTimer::end_split() {
  Lane& lane = *std::exchange(lane_, nullptr);
  nodes_.stop();
  if (!has_launched_) return;
  pacer_.saw_submission(monotonic_ns());
  if (!is_stamped_) {
    if (!part_of_) lane.events.add(record_);
    return;
  }
  // ggml may leave its last command buffer open, for the copy that follows.
  if (unstamped_) stamp_end(std::exchange(unstamped_, VK_NULL_HANDLE));
  if (!end_guess_.is_end_stamped()) {
    // Shorter than guessed, so its end is left to the host's wait.
    record_.ticket = 0;
    open_.whole = false;
  }
  if (open_.has_launches) {
    sampler_.count_sample();
    const ggml::SampleCost cost{open_.series.count * kStampCostNs, open_.series.count * device::kStampBytes};
    part_of_ ? part_of_->cost.add(cost) : sampler_.charge(cost);
  }
  if (open_.has_launches && nodes_.was_followed()) {
    record_.timing = capture::OpTiming::kIntervals;
    record_.plan = plan_.announce(lane, *this);
  }
  lane.events.add(record_);
  pending_.push_back(std::move(open_));
}

device::KernelFacts SplitTimer::describe(device::GpuFunction function) {
  const std::lock_guard lock(device_->names_mutex);
  const auto found = device_->pipeline_names.find(static_cast<VkPipeline>(function));
  name_ = found == device_->pipeline_names.end() ? "(unnamed pipeline)" : found->second;
  return {name_};
}

void SplitTimer::harvest() {
  for (; !pending_.empty() && queries_->take(pending_.front().series, timestamps_); pending_.pop_front()) {
    const Pending& split = pending_.front();
    Lane* lane = split.whole && timestamps_.size() >= 2 ? current_lane() : nullptr;
    if (!lane) continue;
    for (uint64_t& timestamp : timestamps_) timestamp = scale_->to_ns(timestamp, split.submitted_ns);
    const std::array whole = {timestamps_.front(), std::ranges::max(timestamps_)};
    if (!split.has_launches) timestamps_.clear();
    timestamps_.insert(timestamps_.begin(), whole.begin(), whole.end());
    device::write_stamps(lane->events, split.ticket, timestamps_);
  }
}

}  // namespace opscope::record::vulkan
