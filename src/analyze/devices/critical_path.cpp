#include "analyze/devices/critical_path.h"

#include <algorithm>
#include <ranges>

namespace opscope::analyze {
namespace {

using model::kNone;
using model::Span;
using model::SpanKind;
using Kind = PathPart::Kind;

// The clocks of the host and of devices are aligned no better than this.
constexpr int64_t kClockSlackNs = 20'000;

// Takes stretches from the last to the first, each up to where the one before began.
class BackwardPath {
 public:
  explicit BackwardPath(int64_t end_ns) : now_ns_(end_ns) {}

  int64_t now_ns() const { return now_ns_; }
  void back_to(int64_t start_ns, PathPart part, const Span* work = nullptr) {
    if (start_ns >= now_ns_) return;
    stretches_.push_back({start_ns, now_ns_, part, work});
    now_ns_ = start_ns;
  }
  std::vector<PathStretch> finish() {
    std::ranges::reverse(stretches_);
    return std::move(stretches_);
  }

 private:
  int64_t now_ns_;
  std::vector<PathStretch> stretches_;
};

// What one thread did, and had devices do.
struct ThreadWork {
  std::vector<uint32_t> steps;
  std::vector<const Span*> queued;  // splits and copies on devices, in the order of the host's calls
  std::vector<const Span*> on_host;
  std::vector<const Span*> graphs;
  std::vector<const Span*> waits;
};

class PathFinder {
 public:
  PathFinder(const model::Trace& trace, const ThreadWork& work, model::TimeRange time)
      : trace_(trace), work_(work), start_ns_(time.from_ns), path_(time.until_ns), waits_left_(work.waits.size()) {
    std::map<model::StringId, uint32_t> latest_of_queue;
    for (uint32_t index = 0; index < work.queued.size(); ++index) {
      const auto latest = latest_of_queue.try_emplace(queue_of(*work.queued[index]), kNone).first;
      before_on_queue_.push_back(std::exchange(latest->second, index));
      by_end_.push_back(index);
    }
    std::ranges::stable_sort(by_end_, {}, [&](uint32_t index) { return work.queued[index]->end_ns(); });
  }

  std::vector<PathStretch> find() {
    while (path_.now_ns() > start_ns_) {
      for (uint32_t queued = follow_host(); queued != kNone;) queued = follow_queued(queued);
    }
    return path_.finish();
  }

 private:
  model::StringId backend_of(const Span& span) const {
    return span.kind == SpanKind::kSplit ? trace_.splits[span.split()].backend : trace_.copies[span.copy()].backend;
  }

  // A copy between devices runs on the queue of its source.
  model::StringId queue_of(const Span& span) const {
    const model::StringId source =
        span.kind == SpanKind::kCopy ? trace_.copies[span.copy()].source : model::StringId::kEmpty;
    return source == model::StringId::kEmpty ? backend_of(span) : source;
  }

  // The work whose end let the wait end, if any ended meanwhile. A wait for an event names no backend.
  uint32_t awaited_by(const Span& wait) const {
    const auto end_of = [&](uint32_t index) { return work_.queued[index]->end_ns(); };
    for (auto at = std::ranges::upper_bound(by_end_, wait.end_ns() + kClockSlackNs, {}, end_of);
         at != by_end_.begin();) {
      const Span& queued = *work_.queued[*--at];
      if (queued.end_ns() <= wait.start_ns) break;
      const bool is_awaited = wait.name() == model::StringId::kEmpty || wait.name() == queue_of(queued);
      if (is_awaited && &queued < &wait) return *at;
    }
    return kNone;
  }

  // The last span that starts before the path's present beginning.
  const Span* latest_of(const std::vector<const Span*>& spans) const {
    const auto next = std::ranges::lower_bound(spans, path_.now_ns(), {}, &Span::start_ns);
    return next == spans.begin() ? nullptr : *std::prev(next);
  }

  void add_host_work(int64_t from_ns) {
    while (path_.now_ns() > from_ns) {
      const Span* work = latest_of(work_.on_host);
      const Span* graph = latest_of(work_.graphs);
      if (work && work->end_ns() >= path_.now_ns()) {
        const bool is_copy = work->kind == SpanKind::kCopy;
        path_.back_to(std::max(work->start_ns, from_ns),
                      is_copy ? PathPart{Kind::kCopy} : PathPart{Kind::kHostSplit, backend_of(*work)}, work);
        continue;
      }
      const bool is_in_graph = graph && graph->end_ns() >= path_.now_ns();
      const int64_t border_ns = !graph ? from_ns : is_in_graph ? graph->start_ns : graph->end_ns();
      path_.back_to(std::max({from_ns, border_ns, work ? work->end_ns() : from_ns}),
                    {is_in_graph ? Kind::kLaunch : Kind::kHost});
    }
  }

  // Returns the queued work that the host had waited for, or kNone at the beginning.
  uint32_t follow_host() {
    while (waits_left_ > 0) {
      const Span& wait = *work_.waits[--waits_left_];
      const uint32_t awaited = wait.end_ns() <= path_.now_ns() ? awaited_by(wait) : kNone;
      if (awaited == kNone) continue;
      add_host_work(wait.end_ns());
      return awaited;
    }
    add_host_work(start_ns_);
    return kNone;
  }

  // The last to end of what had to be done before this work could begin. kNone if there was none.
  uint32_t latest_before(uint32_t index) const {
    const Span& span = *work_.queued[index];
    uint32_t latest = kNone;
    const auto consider = [&](uint32_t other) {
      const int64_t end_ns = work_.queued[other]->end_ns();
      if (end_ns <= span.start_ns + kClockSlackNs && (latest == kNone || end_ns > work_.queued[latest]->end_ns()))
        latest = other;
      return work_.queued[other]->kind != SpanKind::kSplit;
    };
    // ggml computes the splits of a graph one after another, each from the results of the one before.
    for (uint32_t other = index; other-- > 0 && work_.queued[other]->parent == span.parent && consider(other);) {
    }
    for (uint32_t other = before_on_queue_[index]; other != kNone && consider(other);) other = before_on_queue_[other];
    return latest;
  }

  // Returns the queued work before it on the path, or kNone if that is the host.
  uint32_t follow_queued(uint32_t index) {
    const Span& span = *work_.queued[index];
    const bool is_split = span.kind == SpanKind::kSplit;
    path_.back_to(span.end_ns(), {Kind::kLaunch});
    path_.back_to(span.start_ns, is_split ? PathPart{Kind::kDevice, backend_of(span)} : PathPart{Kind::kCopy}, &span);
    // A queued copy is taken to begin as soon as it can, so if nothing held it up, that is when it was submitted.
    const int64_t submitted_ns =
        is_split ? trace_.splits[span.split()].submitted_ns.value_or(span.start_ns) : span.start_ns;
    const uint32_t before = latest_before(index);
    if (before != kNone && work_.queued[before]->end_ns() >= submitted_ns) return before;
    path_.back_to(submitted_ns, {Kind::kLaunch});
    return kNone;
  }

  const model::Trace& trace_;
  const ThreadWork& work_;
  int64_t start_ns_;
  BackwardPath path_;
  size_t waits_left_;
  std::vector<uint32_t> before_on_queue_;  // both are places in `queued`
  std::vector<uint32_t> by_end_;
};

std::map<uint16_t, ThreadWork> work_of_threads(const model::Trace& trace, const Timeline& timeline) {
  std::map<uint16_t, ThreadWork> threads;
  for (uint32_t step = 0; step < timeline.steps.size(); ++step)
    threads[trace.spans[timeline.steps[step].span].track].steps.push_back(step);
  for (uint32_t index = 0; index < trace.spans.size(); ++index) {
    const Span& span = trace.spans[index];
    if (timeline.step_of[index] == kNone || span.kind == SpanKind::kTask) continue;
    ThreadWork& work = threads[trace.spans[timeline.steps[timeline.step_of[index]].span].track];
    if (span.kind == SpanKind::kGraph) work.graphs.push_back(&span);
    if (span.kind == SpanKind::kWait) work.waits.push_back(&span);
    if (span.kind == SpanKind::kSplit || span.kind == SpanKind::kCopy)
      (trace.tracks[span.track].on_device ? work.queued : work.on_host).push_back(&span);
  }
  for (auto& [track, work] : threads) {
    for (std::vector<const Span*>* spans : {&work.on_host, &work.graphs, &work.waits})
      std::ranges::stable_sort(*spans, {}, &Span::start_ns);
  }
  return threads;
}

}  // namespace

std::vector<PathStretch> critical_path_of(const model::Trace& trace, const Timeline& timeline) {
  std::vector<PathStretch> path;
  // Another tool's trace does not show what the host waited for.
  if (std::ranges::none_of(trace.splits, [](const model::Split& split) { return split.submitted_ns.has_value(); }))
    return path;
  for (const auto& [track, work] : work_of_threads(trace, timeline)) {
    model::TimeRange time{timeline.steps[work.steps.front()].start_ns, INT64_MIN};
    for (const uint32_t step : work.steps) time.until_ns = std::max(time.until_ns, timeline.steps[step].end_ns);
    const std::vector<PathStretch> whole = PathFinder(trace, work, time).find();
    for (const uint32_t index : work.steps) {
      const Step& step = timeline.steps[index];
      for (auto it = std::ranges::upper_bound(whole, step.start_ns, {}, &PathStretch::end_ns);
           it != whole.end() && it->start_ns < step.end_ns; ++it)
        path.push_back(
            {std::max(it->start_ns, step.start_ns), std::min(it->end_ns, step.end_ns), it->part, it->work, index});
    }
  }
  return path;
}

// An op waited for the op of its own device that ended last before it, and an all-reduce for that of any device.
std::vector<PathStretch> path_within(const model::Trace& trace, const model::Split& split) {
  std::vector<const Span*> by_end;
  for (const Span& op : trace.ops_of(split)) by_end.push_back(&op);
  std::ranges::stable_sort(by_end, {}, &Span::end_ns);
  const Span& whole = trace.spans[split.span];
  BackwardPath path(whole.end_ns());
  PathPart later;
  const Span* later_op = nullptr;
  for (const Span* op : std::views::reverse(by_end)) {
    const model::OpGroup& group = trace.groups[op->group()];
    const bool reduces = is_all_reduce(trace, group);
    const bool can_hold_up = !later_op || (later.kind == Kind::kAllReduce ? !reduces : group.backend == later.backend);
    if (!can_hold_up || (later_op && op->end_ns() > later_op->start_ns)) continue;
    later = {reduces ? Kind::kAllReduce : Kind::kDevice, group.backend};
    later_op = op;
    path.back_to(std::max(op->end_ns(), whole.start_ns), {Kind::kLaunch});
    path.back_to(std::max(op->start_ns, whole.start_ns), reduces ? PathPart{Kind::kAllReduce} : later, op);
  }
  path.back_to(whole.start_ns, {Kind::kLaunch});
  return path.finish();
}

}  // namespace opscope::analyze
