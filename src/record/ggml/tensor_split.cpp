#include "record/ggml/tensor_split.h"

#include <memory>

#include "capture/device_records.h"
#include "record/ggml/graph_cache.h"
#include "record/ggml/hooks.h"

namespace opscope::record::ggml {
namespace {

// What a part's own records add to the capture, for the budget.
constexpr double kPartBytes = 24;

}  // namespace

bool TensorSplit::chooses_to_sample(const DeviceSplit& whole) {
  if (const uint32_t lease = leases_started(); std::exchange(lease_, lease) != lease)
    std::construct_at(&sampler_, kBudget);
  const uint64_t uid = whole.library.uid_of(whole.graph);
  const bool is_repeat = latest_kind_.is_of(uid);
  // The first runs of a graph are plain launches, and say little of those that follow as CUDA graphs.
  const bool is_warm = is_repeat && !run_.launched_plain_kernels;
  const uint64_t kind = mix(latest_kind_.find(whole.graph, uid), 2 * whole.sampling_era + (is_warm ? 1 : 0));
  const bool is_chosen = sampler_.choose(kind, whole.graph_serial, monotonic_ns()) != Sampler::Choice::kSkip;
  // While clones were built, the devices waited as they never do otherwise. The next run finds the clones ready.
  is_second_try_ = run_.built_clones && !is_second_try_ && is_repeat;
  return is_chosen || is_second_try_;
}

void TensorSplit::begin(const DeviceSplit& whole, bool times_every_graph) {
  run_ = {.is_sampled = has_collectors_ && (times_every_graph || chooses_to_sample(whole))};
  whole_ = &whole;
  member_count_ = 0;
  submitted_ = Clock::now();
  this_thread.tensor_split = this;
}

const DeviceBackend* TensorSplit::collector_of(abi::Backend* backend) {
  const auto known = std::ranges::find(members(), backend, &Member::backend);
  if (known != members().end()) return known->collector;
  const DeviceBackend* collector = find_device_backend(whole_->library.backend_name(backend));
  if (!collector || !collector->times_parts || member_count_ == kMostMembers) collector = nullptr;
  if (member_count_ < kMostMembers) members_[member_count_++] = {backend, collector};
  return collector;
}

void TensorSplit::end_all_reduce() {
  const Ticks queued = Clock::now();
  for (const auto& [backend, collector] : members()) {
    if (collector->end_all_reduce) collector->end_all_reduce(backend, whole_->lane);
    whole_->lane.events.add(capture::SplitPart{part_end_, queued - part_end_, address_of(backend), 0, true});
    run_.cost.bytes += kPartBytes;
  }
}

void TensorSplit::begin_part(abi::Backend* backend, abi::Graph& graph) {
  // Each round gives the devices their parts in the same order, and only an all-reduce lies between two rounds.
  if (run_.is_sampled && member_count_ > 1 && backend == members_[0].backend) end_all_reduce();
  if (run_.is_sampled) part_start_ = Clock::now();
  const DeviceBackend* collector = collector_of(backend);
  const DeviceSplit part{whole_->lane, whole_->library, graph, whole_->graph_serial, whole_->sampling_era, 0, &run_};
  if (collector && collector->begin_split(backend, part)) {
    this_thread.abandon_split = collector->abandon_split;
  } else {
    has_collectors_ = run_.is_sampled = false;
  }
}

void TensorSplit::end_part(abi::Backend* backend, const abi::Graph& graph) {
  if (std::exchange(this_thread.abandon_split, nullptr)) collector_of(backend)->end_split();
  if (!run_.is_sampled) return;
  Lane& lane = whole_->lane;
  const int64_t start_ns = monotonic_ns();
  const uint64_t handle = announce_backend(lane, whole_->library, backend);
  const uint32_t graph_id = record_graph(lane, whole_->library, graph, 0);
  part_end_ = Clock::now();
  lane.events.add(capture::SplitPart{part_start_, part_end_ - part_start_, handle, graph_id});
  run_.cost.add({static_cast<double>(monotonic_ns() - start_ns), kPartBytes});
}

void TensorSplit::end() {
  this_thread.tensor_split = nullptr;
  // Where the program is linked statically, the Meta backend's calls may pass no hook.
  if (member_count_ == 0) has_collectors_ = run_.is_sampled = false;
  for (const auto& [backend, collector] : members()) {
    if (collector && collector->end_parts) collector->end_parts(backend);
  }
  if (run_.is_sampled) {
    sampler_.count_sample();
    sampler_.charge(run_.cost);
  }
  if (has_collectors_)
    whole_->lane.events.add(capture::DeviceSplit{.submitted = submitted_, .as_graph = !run_.launched_plain_kernels});
}

void TensorSplit::after_wait(int64_t wait_start_ns) const {
  for (const auto& [backend, collector] : members()) {
    if (collector) collector->after_wait(backend, wait_start_ns);
  }
}

}  // namespace opscope::record::ggml
