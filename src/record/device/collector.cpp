#include "record/device/collector.h"

#include <algorithm>
#include <utility>

#include "record/core/session.h"
#include "record/ggml/scopes.h"

namespace opscope::record::device {
namespace {

using capture::OpTiming;
using Choice = ggml::Sampler::Choice;
namespace stamp = capture::stamp;

// What one stamp between ops slows the program by, for the budget. Measured on an H200, and rounded up.
constexpr double kStampOnStreamCostNs = 3'000;
// Less than this takes no longer than the stamp that would show it.
constexpr size_t kLeastTimedUploadBytes = 256 << 10;
void note_unsupported_form() {
  note("gpu-graph-form",
       "Some GPU graphs spread single ops over several streams or GPUs, as --split-mode row does in older builds, or "
       "were changed after their capture. Those ran untouched, and only their start and end were timed.");
}

}  // namespace

// Between two leases the backend may even have been freed, and another made at its address.
void Collector::catch_up(uint32_t unseen_changes) {
  withdrawals_ = withdrawals();
  if (std::exchange(unseen_changes_, unseen_changes) != unseen_changes && gpu_) {
    graphs_->doubt_all();
    device_is_in_doubt_ = true;
  }
  if (const uint32_t lease = leases_started(); std::exchange(lease_, lease) != lease) {
    std::construct_at(&sampler_);
    unknown_since_ns_.reset();
  }
}

bool Collector::connect() {
  if (std::exchange(device_is_in_doubt_, false) && !gpu_->is_current()) {
    graphs_.reset();
    tried_to_connect_ = false;
  }
  if (std::exchange(tried_to_connect_, true)) return gpu_ != nullptr;
  const Ticks start = Clock::now();
  gpu_ = connect_(ring_);
  ggml::log_task(capture::TaskKind::kOwnSetUp, start);
  if (gpu_) graphs_.emplace(*gpu_);
  return gpu_ != nullptr;
}

bool Collector::build_before_launch(CapturedGraph& captured) {
  if (captured.clone_is_current) return captured.can_clone;
  const int64_t start_ns = monotonic_ns();
  const Ticks start = Clock::now();
  const bool built = graphs_->build_clone(captured, split_.stream);
  ggml::log_task(capture::TaskKind::kOwnSetUp, start);
  if (split_.part_of) {
    split_.part_of->built_clones = true;
    split_.part_of->cost.ns += static_cast<double>(monotonic_ns() - start_ns);
  }
  return built;
}

void Collector::begin_split(const ggml::DeviceSplit& split, uint32_t unseen_changes) {
  catch_up(unseen_changes);
  split_ = {};
  is_in_split_ = true;
  split_.lane = &split.lane;
  split_.library = &split.library;
  split_.graph = &split.graph;
  split_.graph_serial = split.graph_serial;
  split_.sampling_era = split.sampling_era;
  split_.follows_uploads = split.queued_upload_bytes >= kLeastTimedUploadBytes;
  split_.part_of = split.part_of;
  if (shares_slots()) split_.first_slot = split_.next_slot = shared_.next_slot;
  plan_.clear();
  launch_times_.clear();
  launched_graphs_.clear();
  // A split of one op is asked about only before its launch.
  if (!nodes_.has_seen_a_node()) nodes_.start(split.library, split.graph);
}

// What became of its executables is not known.
void Collector::abandon_split() {
  is_in_split_ = false;
  nodes_.stop();
  shared_ = {};
  if (gpu_) graphs_.emplace(*gpu_);
}

Choice Collector::begin_work(GpuStream stream, bool as_graph) {
  split_.began = true;
  split_.stream = stream;
  split_.record.as_graph = as_graph;
  if (!connect()) return Choice::kSkip;
  if (ggml::TensorSplitRun* run = split_.part_of) {
    run->launched_plain_kernels = run->launched_plain_kernels || !as_graph;
    return run->is_sampled ? Choice::kFirst : Choice::kSkip;
  }
  if (mode_ != Mode::kSampled) return Choice::kFirst;
  const uint64_t kind = mix(latest_kind_.find(*split_.graph, split_.library->uid_of(*split_.graph)),
                            2 * split_.sampling_era + (as_graph ? 1 : 0));
  return sampler_.choose(kind, split_.graph_serial, monotonic_ns());
}

void Collector::take_ticket(bool stamp_on_stream) {
  if (!gpu_ || (split_.part_of && !split_.part_of->is_sampled)) return;
  split_.record.ticket = new_ticket();
  split_.record.device = gpu_->device_index();
  split_.record.stream = address_of(split_.stream);
  split_.record.submitted = Clock::now();
  split_.record.start_stamped = stamp_on_stream;
  split_.stamped = !stamp_on_stream || shares_slots() ||
                   gpu_->stamp_start(split_.stream, tag_of(split_.record.ticket), split_.record.as_graph);
}

// Each op must stay on one stream, and all streams on the device that has the stamps' slots.
void Collector::move_to_stream(GpuStream stream) {
  if (split_.unsupported || (split_.stream_count > 0 && stream == streams_[split_.op_stream])) return;
  const auto known = std::span(streams_).first(split_.stream_count);
  const auto index = static_cast<uint32_t>(std::ranges::find(known, stream) - known.begin());
  const bool is_new = index == known.size();
  split_.unsupported =
      split_.op_is_open || index == kMostStreams || (is_new && index > 0 && !(gpu_ && gpu_->is_current()));
  if (split_.unsupported) return;
  if (is_new) streams_[split_.stream_count++] = stream;
  split_.op_stream = index;
}

void Collector::before_launch(GpuStream stream) {
  if (split_.began || split_.capturing) {
    const bool follows_graph = split_.record.as_graph && !split_.capturing;
    split_.unsupported = split_.unsupported || follows_graph;
    return move_to_stream(stream);
  }
  const Choice choice = begin_work(stream, false);
  move_to_stream(stream);
  take_ticket(split_.part_of || pacer_.stamps_start(monotonic_ns(), choice != Choice::kSkip || split_.follows_uploads));
  if (choice == Choice::kSkip || !split_.stamped) return nodes_.stop();
  split_.record.timing = mode_ == Mode::kExact ? OpTiming::kActivity : OpTiming::kChainedStamps;
  if (mode_ != Mode::kExact && split_.next_slot++ < Gpu::kSlots) gpu_->stamp(stream, split_.next_slot - 1);
  nodes_.start(*split_.library, *split_.graph);
}

void Collector::after_launch(Launch launch) {
  if (!nodes_ || (split_.record.as_graph && !split_.capturing)) return;
  if (!std::exchange(split_.op_is_open, true) && !split_.capturing) launch_times_.push_back(Clock::now());
  launch.node = nodes_.saw_launch();
  launch.stream = split_.op_stream;
  (split_.capturing ? graphs_->capture().plan : plan_).add(launch);
}

void Collector::end_op() {
  if (!std::exchange(split_.op_is_open, false)) return;
  GpuStream stream = streams_[split_.op_stream];
  if (split_.capturing)
    return graphs_->capture().op_ends.push_back({gpu_->last_captured_node(stream), split_.op_stream});
  const uint32_t slot = split_.next_slot++;
  if (split_.record.timing == OpTiming::kChainedStamps && slot < Gpu::kSlots && !split_.unsupported)
    gpu_->stamp(stream, slot);
}

void Collector::capture_began(GpuStream stream) {
  if ((split_.began && !split_.record.as_graph) || !connect()) return;
  split_.capturing = true;
  split_.stream = stream;
  move_to_stream(stream);
  graphs_->capture() = {};
  graphs_->capture().first_slot = split_.next_captured_slot;
  if (!nodes_) nodes_.start(*split_.library, *split_.graph);
}

void Collector::capture_ending() {
  if (split_.capturing) end_op();
}

void Collector::capture_ended(GpuGraph graph) {
  if (!std::exchange(split_.capturing, false)) return;
  CapturedGraph& captured = graphs_->capture();
  captured.graph = graph;
  if (captured.first_slot != stamp::kOpsStart) captured.plan.open_with_barrier();
  split_.next_captured_slot += captured.slot_count();
  captured.can_clone = nodes_.was_followed() && !split_.unsupported &&
                       std::ranges::count(captured.op_ends, nullptr, &OpEnd::node) == 0 &&
                       split_.next_captured_slot <= Gpu::kSlots;
}

// A sample is not spent on a graph that was captured unseen, since llama.cpp soon captures it again.
bool Collector::awaits_capture() {
  constexpr int64_t kPatienceNs = 500'000'000;
  if (unseen_changes_ == 0) return false;
  const int64_t now_ns = monotonic_ns();
  unknown_since_ns_ = unknown_since_ns_.value_or(now_ns);
  if (now_ns - *unknown_since_ns_ >= kPatienceNs) {
    note("gpu-graph-earlier",
         "Some CUDA graphs were captured before the recording began, so only their whole time is known. Their ops are "
         "timed once the program captures them again, as llama.cpp does for a batch of another size and every 256 "
         "tokens.");
  }
  return true;
}

// A split's graphs are captured together, so the first decides for all.
void Collector::begin_graphs(GpuExecutable first, GpuStream stream) {
  Choice choice = begin_work(stream, true);
  CapturedGraph* captured = choice == Choice::kSkip ? nullptr : graphs_->find(first);
  if (captured) unknown_since_ns_.reset();
  // Such as the output of a micro-batch that has none. It gets no record, as when it is launched plainly.
  if (split_.part_of && captured && captured->op_ends.empty()) return;
  if (choice != Choice::kSkip && !captured && awaits_capture()) choice = Choice::kSkip;
  OpTiming timing = OpTiming::kNone;
  if (choice != Choice::kSkip && !(captured && captured->op_ends.empty())) {
    timing = mode_ == Mode::kExact ? OpTiming::kActivity : OpTiming::kSideStamps;
  }
  if (timing == OpTiming::kSideStamps && captured && captured->can_clone && !captured->clone_is_current &&
      !shares_slots()) {
    // Building takes about as long as a token, so if it can, it waits until the device is busy with this one.
    split_.clone_afterwards = choice == Choice::kAffordable;
    if (split_.clone_afterwards)
      timing = OpTiming::kNone;
    else
      build_before_launch(*captured);
  }
  take_ticket(mode_ == Mode::kExact || (split_.follows_uploads && timing == OpTiming::kNone));
  split_.record.timing = timing;
}

GpuExecutable Collector::before_graph_launch(GpuExecutable executable, GpuStream stream) {
  if (!split_.began) begin_graphs(executable, stream);
  launched_graphs_.push_back(executable);
  if (split_.record.timing == OpTiming::kNone) return executable;
  CapturedGraph* captured = split_.record.as_graph && stream == split_.stream ? graphs_->find(executable) : nullptr;
  // A part is captured with no thought of those before it.
  if (captured && shares_slots() && std::exchange(captured->first_slot, split_.next_slot) != split_.next_slot)
    captured->clone_is_current = false;
  if (!captured || !captured->can_clone || captured->first_slot != split_.next_slot ||
      split_.next_slot + captured->slot_count() > Gpu::kSlots)
    split_.unsupported = true;
  if (split_.unsupported || captured->op_ends.empty()) return executable;
  split_.next_slot += captured->slot_count();
  if (mode_ == Mode::kExact) return executable;
  if (!build_before_launch(*captured)) {
    split_.unsupported = true;
    return executable;
  }
  // The devices of a tensor split are aligned by how soon they begin after this.
  if (shares_slots() && launched_graphs_.size() == 1) split_.record.submitted = Clock::now();
  split_.record.start_stamped = true;
  return captured->clone;
}

void Collector::clone_failed(GpuExecutable executable) {
  graphs_->find(executable)->can_clone = false;
  split_.unsupported = true;
  split_.record.start_stamped = false;
}

void Collector::write_launch_times() {
  capture::LaunchTimes record{split_.record.ticket, {}};
  Ticks previous = split_.record.submitted;
  for (size_t i = 0; i < launch_times_.size(); ++i) {
    record.steps.push(launch_times_[i] - std::exchange(previous, launch_times_[i]));
    if (!record.steps.full() && i + 1 < launch_times_.size()) continue;
    split_.lane->events.add(record);
    record.steps.size = 0;
  }
}

void Collector::stamp_end() {
  capture::DeviceSplit& record = split_.record;
  if (shares_slots()) return end_shared_stamps();
  if (!split_.part_of && !pacer_.stamps_end(monotonic_ns(), record.start_stamped || split_.clone_afterwards)) {
    record.ticket = 0;
    return;
  }
  const bool has_op_stamps = record.timing == OpTiming::kSideStamps || record.timing == OpTiming::kChainedStamps;
  const std::span<uint64_t> out = ring_.reserve(record.ticket, has_op_stamps ? split_.next_slot : stamp::kEnd + 1);
  if (!out.empty() && !gpu_->stamp_end(split_.stream, tag_of(record.ticket), out, record.as_graph))
    StampRing::abandon(out);
}

// A graph leaves the slot for its end empty. That keeps the later parts' slots, and so their clones, as they are if it
// is launched plainly for once.
void Collector::end_shared_stamps() {
  const capture::DeviceSplit& record = split_.record;
  constexpr uint32_t kSlotsAfterOps = 2;  // the part's end, and that of its all-reduce
  if (record.timing == OpTiming::kNone || split_.next_slot + kSlotsAfterOps > Gpu::kSlots) return;
  const bool has_end = !record.as_graph && gpu_->stamp(split_.stream, split_.next_slot);
  shared_ = {shared_.ticket != 0 ? shared_.ticket : new_ticket(), split_.next_slot + kSlotsAfterOps, split_.stream};
  split_.lane->events.add(capture::SharedStamps{record.ticket, shared_.ticket, split_.first_slot,
                                                split_.next_slot - split_.first_slot + (has_end ? 1 : 0), has_end});
}

// The vendor's trace has an all-reduce between two stamps too. The first is wasted after the last part.
void Collector::open_all_reduce() {
  all_reduce_ = split_.record;
  all_reduce_.ticket = new_ticket();
  all_reduce_.plan = 0;
  all_reduce_.as_graph = false;
  all_reduce_.start_stamped =
      mode_ == Mode::kExact && gpu_->stamp_start(split_.stream, tag_of(all_reduce_.ticket), false);
  all_reduce_.timing = all_reduce_.start_stamped ? OpTiming::kActivity : OpTiming::kNone;
  split_.part_of->cost.ns += kStampOnStreamCostNs;
}

void Collector::end_all_reduce(Lane& lane) {
  const capture::DeviceSplit record = std::exchange(all_reduce_, {});
  if (record.ticket == 0) return;
  if (mode_ == Mode::kExact) {
    const std::span<uint64_t> out = ring_.reserve(record.ticket, stamp::kEnd + 1);
    if (!out.empty() && !gpu_->stamp_end(split_.stream, tag_of(record.ticket), out, false)) StampRing::abandon(out);
  } else if (shared_.next_slot > split_.first_slot && gpu_->stamp(shared_.stream, shared_.next_slot - 1)) {
    lane.events.add(capture::SharedStamps{record.ticket, shared_.ticket, shared_.next_slot - 1, 1, true});
  }
  lane.events.add(record);
}

void Collector::end_parts() {
  all_reduce_ = {};
  const SharedSlots shared = std::exchange(shared_, {});
  if (shared.ticket == 0) return;
  const std::span<uint64_t> out = ring_.reserve(shared.ticket, shared.next_slot);
  if (!out.empty() && !gpu_->stamp_end(shared.stream, 0, out, false)) StampRing::abandon(out);
}

void Collector::announce_ops() {
  capture::DeviceSplit& record = split_.record;
  for (GpuExecutable executable : launched_graphs_) {
    if (const CapturedGraph* captured = graphs_->find(executable)) plan_.append(captured->plan);
  }
  record.plan = plan_.announce(*split_.lane, *gpu_);
  const double stamp_ns = record.as_graph ? gpu_->side_stamp_cost_ns() : kStampOnStreamCostNs;
  const uint32_t stamps = split_.next_slot - split_.first_slot + stamp::kOpsStart;
  const ggml::SampleCost cost{stamps * stamp_ns, stamps * kStampBytes};
  split_.part_of ? split_.part_of->cost.add(cost) : sampler_.charge(cost);
  if (record.timing == OpTiming::kChainedStamps) write_launch_times();
}

void Collector::saw_wait(int64_t start_ns) {
  latest_wait_ns_ = monotonic_ns() - start_ns;
  pacer_.saw_wait(start_ns, start_ns + latest_wait_ns_);
}

// A build is free only for as long as the host would have waited for the device anyway. A server spends the rest of a
// token's time on work of its own.
void Collector::build_clones() {
  const int64_t start_ns = monotonic_ns();
  for (GpuExecutable executable : launched_graphs_) {
    CapturedGraph* captured = graphs_->find(executable);
    if (captured && !captured->op_ends.empty()) graphs_->build_clone(*captured, split_.stream);
  }
  sampler_.charge({static_cast<double>(std::max<int64_t>(monotonic_ns() - start_ns - latest_wait_ns_, 0))});
}

void Collector::end_split() {
  is_in_split_ = false;
  if (!split_.capturing) end_op();
  nodes_.stop();
  if (!split_.stamped) return;
  capture::DeviceSplit& record = split_.record;
  if (record.timing != OpTiming::kNone) {
    sampler_.count_sample();
    const bool unsupported = split_.unsupported || split_.next_slot > Gpu::kSlots;
    if (unsupported) note_unsupported_form();
    if (unsupported || (!record.as_graph && !nodes_.was_followed())) record.timing = OpTiming::kNone;
  }
  stamp_end();
  if (split_.part_of) open_all_reduce();

  // The device has its work now, so what follows costs the program nothing.
  if (record.timing != OpTiming::kNone) announce_ops();
  split_.lane->events.add(record);
  if (split_.clone_afterwards) build_clones();
}

}  // namespace opscope::record::device
