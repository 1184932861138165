#include "analyze/pieces/sample_places.h"

#include <set>

#include "analyze/naming/frames.h"

namespace opscope::analyze {
namespace {

using model::kNone;

// The steps or the splits that are under way, at times that never go back.
class OpenStretches {
 public:
  struct Stretch {
    int64_t start_ns = 0;
    int64_t end_ns = 0;
    uint32_t track = 0;
    uint32_t index = 0;
  };

  explicit OpenStretches(std::vector<Stretch> all) : all_(std::move(all)) {
    std::ranges::stable_sort(all_, {}, &Stretch::start_ns);
  }

  // That of the sample's own thread, or else the latest of its process. Null if there is neither.
  const Stretch* around(const model::Trace& trace, const model::StackSample& sample) {
    std::erase_if(open_, [&](const Stretch& it) { return it.end_ns <= sample.time_ns; });
    for (; next_ < all_.size() && all_[next_].start_ns <= sample.time_ns; ++next_) {
      if (all_[next_].end_ns > sample.time_ns) open_.push_back(all_[next_]);
    }
    const Stretch* found = nullptr;
    for (const Stretch& stretch : open_) {
      if (trace.tracks[stretch.track].process == sample.process && (!found || found->track != sample.track))
        found = &stretch;
    }
    return found;
  }

 private:
  std::vector<Stretch> all_;
  std::vector<Stretch> open_;
  size_t next_ = 0;
};

OpenStretches steps_of(const Selection& selection) {
  std::vector<OpenStretches::Stretch> steps;
  for (const Step& step : selection.timeline.steps)
    steps.push_back(
        {step.start_ns, step.end_ns, selection.trace.spans[step.span].track, static_cast<uint32_t>(steps.size())});
  return OpenStretches(std::move(steps));
}

OpenStretches host_splits_of(const Selection& selection) {
  std::vector<OpenStretches::Stretch> splits;
  for (const model::Split& split : selection.trace.splits) {
    const model::Span& span = selection.trace.spans[split.span];
    if (!split.on_device && selection.timeline.step_of[split.span] != kNone)
      splits.push_back({span.start_ns, span.end_ns(), span.track, selection.trace.splits.id_of(split)});
  }
  return OpenStretches(std::move(splits));
}

// Each with its process.
std::set<std::pair<uint32_t, uint32_t>> worker_threads_of(const model::Trace& trace) {
  std::vector<bool> computes;
  for (const model::Frame& frame : trace.frames)
    computes.push_back((frame.caller != kNone && computes[frame.caller]) || is_of_cpu_backend(trace, frame));
  std::set<std::pair<uint32_t, uint32_t>> workers;
  for (const model::StackSample& sample : trace.samples) {
    if (sample.frame != kNone && computes[sample.frame]) workers.emplace(sample.process, sample.thread);
  }
  return workers;
}

const model::Span* op_at(const model::Trace& trace, const model::Split& split, int64_t ns) {
  const std::span<const model::Span> ops = trace.ops_of(split);
  const auto after = std::ranges::upper_bound(ops, ns, {}, &model::Span::start_ns);
  return after != ops.begin() && ns < after[-1].end_ns() ? &after[-1] : nullptr;
}

}  // namespace

const char* name_of_place(std::optional<Activity> activity, const Phase& phase) {
  if (!activity) return "(other threads)";
  switch (*activity) {
    case Activity::kDeviceSplit: return "(while a device works)";
    case Activity::kHostSplit: return "(ops not timed)";
    case Activity::kCopy: return "(copies)";
    case Activity::kInGraph: return "(in graph, between ops)";
    case Activity::kSampling: return "(sampling)";
    case Activity::kInCall: return phase == Phase::kLoad ? "(loading)" : "(graph building)";
    default: return "(between graphs)";
  }
}

void for_each_sample(const Selection& selection,
                     const std::function<void(const model::StackSample&, const SamplePlace&)>& visit) {
  const model::Trace& trace = selection.trace;
  if (trace.samples.empty()) return;
  OpenStretches steps = steps_of(selection);
  OpenStretches splits = host_splits_of(selection);
  std::vector<ActivityCursor> activities = ActivityCursor::of_threads(trace, selection.timeline);
  const auto workers = worker_threads_of(trace);
  for (const model::StackSample& sample : trace.samples) {
    const auto* step = steps.around(trace, sample);
    const auto* split = splits.around(trace, sample);
    if (!step || !selection.filter.admits_time(sample.time_ns)) continue;
    SamplePlace place{step->index};
    const bool runs_step = step->track == sample.track;
    if (split && (split->track == sample.track || (!runs_step && workers.contains({sample.process, sample.thread})))) {
      const model::Split& its_split = trace.splits[split->index];
      place = {selection.timeline.step_of[its_split.span], Activity::kHostSplit,
               op_at(trace, its_split, sample.time_ns)};
    } else if (runs_step) {
      place.activity = activities[step->track].advance_to(sample.time_ns);
    }
    const bool is_picked = !selection.filter.picks_rows() || (place.op && selection.admits(*place.op));
    if (is_picked && selection.stage_of_step[place.step] != kNone) visit(sample, place);
  }
}

}  // namespace opscope::analyze
