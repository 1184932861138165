#include "record/device/collector.h"

#include <algorithm>
#include <utility>

#include "record/core/session.h"

namespace opscope::record::device {
namespace {

using capture::OpTiming;
using Choice = Sampler::Choice;
namespace stamp = capture::stamp;

// What one stamp slows the program by, for the budget. Measured on an H200, and rounded up.
constexpr double kStampInGraphCostNs = 300;
constexpr double kStampOnStreamCostNs = 3'000;

void note_unsupported_form() {
  note("gpu-graph-form",
       "Some GPU graphs ran on several streams at once, were changed after their capture, or were captured before the "
       "recording began. Those ran untouched, and only their start and end were timed. If GGML_CUDA_GRAPH_OPT or "
       "--split-mode row is set, try without it.");
}

}  // namespace

Collector::~Collector() {
  while (!executables_.empty()) forget(executables_.back().executable, nullptr);
}

bool Collector::connect() {
  if (!std::exchange(tried_to_connect_, true)) gpu_ = connect_(ring_);
  return gpu_ != nullptr;
}

void Collector::begin_split(const ggml::DeviceSplit& split) {
  split_ = {};
  split_.lane = &split.lane;
  split_.library = &split.library;
  split_.graph = &split.graph;
  split_.graph_serial = split.graph_serial;
  split_.kind = split.sampling_era;
  nodes_.stop();
}

void Collector::follow_nodes() { nodes_.start(*split_.library, *split_.graph); }

Choice Collector::begin_work(GpuStream stream, bool as_graph) {
  split_.began = true;
  split_.stream = stream;
  split_.record.as_graph = as_graph;
  if (!connect()) return Choice::kSkip;
  if (mode_ != Mode::kSampled) return Choice::kRequired;
  split_.kind = mix(kind_of(*split_.graph), 2 * split_.kind + (as_graph ? 1 : 0));
  return sampler_.choose(split_.kind, split_.graph_serial, monotonic_ns());
}

// A stamp on the stream delays the work by some 6 us, which is half of the budget for a fast token.
void Collector::take_ticket(bool stamp_on_stream) {
  if (!gpu_) return;
  split_.record.ticket = new_ticket();
  split_.record.device = gpu_->device_index();
  split_.record.stream = address_of(split_.stream);
  split_.record.submitted = Clock::now();
  split_.record.start_stamped = stamp_on_stream;
  split_.stamped = !stamp_on_stream || gpu_->stamp_start(split_.stream, tag());
}

void Collector::before_launch(GpuStream stream) {
  if (split_.began || split_.capturing) {
    split_.several_streams = split_.several_streams || stream != split_.stream;
    return;
  }
  const Choice choice = begin_work(stream, false);
  take_ticket(true);
  if (choice == Choice::kSkip || !split_.stamped) return;
  split_.record.timing = mode_ == Mode::kExact ? OpTiming::kActivity : OpTiming::kChainedStamps;
  if (mode_ != Mode::kExact) gpu_->stamp(stream, stamp::kOpsStart);
  plan_.clear();
  launch_times_.clear();
  follow_nodes();
}

void Collector::after_launch(Launch launch) {
  if (!nodes_) return;
  if (!nodes_.has_launched() && !split_.capturing) launch_times_.push_back(Clock::now());
  launch.node = nodes_.saw_launch();
  (split_.capturing ? capture_.plan : plan_).add(launch);
}

void Collector::end_op() {
  if (split_.capturing) {
    capture_.op_ends.push_back(gpu_->last_captured_node(split_.stream));
    return;
  }
  const uint32_t slot = stamp::kFirstOpEnd + split_.ops++;
  if (split_.record.timing == OpTiming::kChainedStamps && slot < Gpu::kSlots && !split_.several_streams)
    gpu_->stamp(split_.stream, slot);
}

void Collector::capture_began(GpuStream stream) {
  if (split_.began || !connect()) return;
  split_.capturing = true;
  split_.stream = stream;
  capture_ = {};
  follow_nodes();
}

void Collector::capture_ending() {
  if (split_.capturing && nodes_.has_launched()) end_op();
}

void Collector::capture_ended(GpuGraph graph) {
  if (!std::exchange(split_.capturing, false)) return;
  nodes_.stop();
  capture_.graph = graph;
  capture_.can_clone = nodes_.was_followed() && !split_.several_streams &&
                       std::ranges::count(capture_.op_ends, nullptr) == 0 &&
                       stamp::kFirstOpEnd + capture_.op_ends.size() <= Gpu::kSlots;
}

// ggml instantiates a graph and then updates the executable with that same graph.
void Collector::executable_set(GpuExecutable executable, GpuGraph graph) {
  CapturedGraph* known = find(executable);
  if (!graph || capture_.graph != graph) {
    if (known && (!graph || known->graph != graph)) forget(executable, nullptr);
    return;
  }
  capture_.executable = executable;
  capture_.clone = known ? known->clone : nullptr;
  (known ? *known : executables_.emplace_back()) = std::exchange(capture_, {});
}

void Collector::forget(GpuExecutable executable, GpuGraph graph) {
  if (capture_.graph == graph) capture_.graph = nullptr;
  for (CapturedGraph& captured : executables_) {
    if (captured.graph == graph) captured.graph = nullptr;
    if (captured.executable == executable && captured.clone) gpu_->destroy(captured.clone);
  }
  std::erase_if(executables_, [&](const CapturedGraph& captured) { return captured.executable == executable; });
}

void Collector::outdate_clones() {
  for (CapturedGraph& captured : executables_) captured.clone_is_current = false;
}

Collector::CapturedGraph* Collector::find(GpuExecutable executable) {
  const auto found = std::ranges::find(executables_, executable, &CapturedGraph::executable);
  return found == executables_.end() ? nullptr : &*found;
}

bool Collector::build_clone(CapturedGraph& captured) {
  if (captured.graph) captured.clone = gpu_->clone_with_stamps(captured.graph, captured.op_ends, captured.clone);
  captured.can_clone = captured.clone_is_current = captured.graph && captured.clone;
  return captured.can_clone;
}

GpuExecutable Collector::before_graph_launch(GpuExecutable executable, GpuStream stream) {
  if (split_.began) {
    split_.several_streams = true;
    return executable;
  }
  const Choice choice = begin_work(stream, true);
  split_.several_streams = false;
  CapturedGraph* captured = choice == Choice::kSkip ? nullptr : find(executable);
  if (captured && captured->op_ends.empty()) {
    captured = nullptr;
  } else if (choice != Choice::kSkip && (!captured || !captured->can_clone)) {
    note_unsupported_form();
  } else if (captured && mode_ == Mode::kExact) {
    split_.record.timing = OpTiming::kActivity;
  } else if (captured && !captured->clone_is_current && choice == Choice::kAffordable) {
    // Building takes about as long as a token, so it waits until the device is busy with this one.
    split_.clone_afterwards = executable;
  } else if (captured && (captured->clone_is_current || build_clone(*captured))) {
    split_.record.timing = OpTiming::kSideStamps;
    split_.ops = static_cast<uint32_t>(captured->op_ends.size());
  }
  take_ticket(mode_ == Mode::kExact);
  if (split_.record.timing == OpTiming::kNone) return executable;
  split_.timed_graph = executable;
  if (mode_ == Mode::kExact) return executable;
  split_.record.start_stamped = true;
  return captured->clone;
}

void Collector::clone_failed(GpuExecutable executable) {
  if (CapturedGraph* captured = find(executable)) captured->can_clone = false;
  split_.record.timing = OpTiming::kNone;
  split_.record.start_stamped = false;
  note_unsupported_form();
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

void Collector::end_split() {
  if (nodes_.has_launched() && !split_.capturing) end_op();
  nodes_.stop();
  if (!split_.stamped) return;
  capture::DeviceSplit& record = split_.record;
  if (record.timing != OpTiming::kNone && (split_.several_streams || stamp::kFirstOpEnd + split_.ops > Gpu::kSlots)) {
    note_unsupported_form();
    record.timing = OpTiming::kNone;
    sampler_.count_sample(split_.kind);
  }
  if (!record.as_graph && record.timing != OpTiming::kNone && !nodes_.was_followed()) {
    record.timing = OpTiming::kNone;
    sampler_.count_sample(split_.kind);
  }
  const bool has_op_stamps = record.timing == OpTiming::kSideStamps || record.timing == OpTiming::kChainedStamps;
  const std::span<uint64_t> out =
      ring_.reserve(record.ticket, has_op_stamps ? stamp::kFirstOpEnd + split_.ops : stamp::kEnd + 1);
  if (!out.empty() && !gpu_->stamp_end(split_.stream, tag(), out, record.as_graph)) StampRing::abandon(out);

  // The device has its work now, so what follows costs the program nothing.
  if (record.timing != OpTiming::kNone) {
    const CapturedGraph* captured = find(split_.timed_graph);
    record.plan = (captured ? captured->plan : plan_).announce(*split_.lane, *gpu_);
    sampler_.count_sample(split_.kind);
    sampler_.charge(split_.ops * (record.as_graph ? kStampInGraphCostNs : kStampOnStreamCostNs));
  }
  if (record.timing == OpTiming::kChainedStamps) write_launch_times();
  split_.lane->events.add(record);
  // Only this build is charged, as far as it outlasts the graph. A required one is paid once, whatever the budget.
  if (CapturedGraph* captured = find(split_.clone_afterwards)) {
    const int64_t start_ns = monotonic_ns();
    build_clone(*captured);
    sampler_.charge(static_cast<double>(std::max<int64_t>(monotonic_ns() - start_ns - sampler_.period_ns(), 0)));
  }
}

}  // namespace opscope::record::device
