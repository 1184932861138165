// The part of the importer for files that give starts as well as durations.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "read/importer.h"
#include "read/input/limits.h"

namespace opscope::read {
namespace {

using model::kNone;
using model::Span;
using model::SpanKind;

void widen(Span& outer, const Span& inner) {
  const int64_t end_ns = std::max(outer.end_ns(), inner.end_ns());
  outer.start_ns = std::min(outer.start_ns, inner.start_ns);
  outer.duration_ns = end_ns - outer.start_ns;
}

uint32_t add_span(model::Trace& trace, Span span, SpanKind kind, uint32_t parent, size_t subject) {
  span.kind = kind;
  span.parent = parent;
  span.subject = static_cast<uint32_t>(subject);
  span.method = model::Method::kImported;
  trace.spans.push_back(span);
  return static_cast<uint32_t>(trace.spans.size() - 1);
}

}  // namespace

uint16_t Importer::add_track(std::string_view name, bool on_device, uint32_t process) {
  if (trace.tracks.size() == limit::kTracks)
    throw base::broken_input(fmt::format("it has more than the limit of {} threads and streams", limit::kTracks));
  trace.tracks.push_back({trace.strings.intern(name), process, on_device});
  return static_cast<uint16_t>(trace.tracks.size() - 1);
}

void Importer::add_graph(GraphRun& run) {
  if (run.ops.empty() && run.copies.empty() && !run.span) return;
  const auto place_of = [](const GraphRun::Op& op) { return std::pair(op.split, op.span.track); };
  if (!std::ranges::is_sorted(run.ops, {}, place_of)) std::ranges::stable_sort(run.ops, {}, place_of);
  Span whole = run.span.value_or(run.ops.empty() ? run.copies.empty() ? Span() : run.copies[0] : run.ops[0].span);
  if (!run.span) {
    whole.track = 0;
    for (const GraphRun::Op& op : run.ops) widen(whole, op.span);
    for (const Span& copy : run.copies) widen(whole, copy);
  }
  uint32_t call = kNone;
  if (run.tokens > 0) {
    call = add_span(trace, whole, SpanKind::kCall, kNone, trace.calls.size());
    trace.calls.emplace_back().tokens = run.tokens;
  }
  const uint32_t graph = add_span(trace, whole, SpanKind::kGraph, call, 0);
  for (const Span& copy : run.copies) add_span(trace, copy, SpanKind::kCopy, graph, copy.subject);

  for (size_t i = 0; i < run.ops.size(); ++i) {
    const GraphRun::Op& op = run.ops[i];
    const model::StringId backend = trace.groups[op.span.subject].backend;
    const auto shares_split = [&](const GraphRun::Op& other) {
      return place_of(op) == place_of(other) && backend == trace.splits.back().backend && op.weight == other.weight;
    };
    if (i == 0 || !shares_split(run.ops[i - 1])) {
      trace.splits.push_back({.span = add_span(trace, op.span, SpanKind::kSplit, graph, trace.splits.size()),
                              .backend = backend,
                              .on_device = op.on_device,
                              .has_ops = true,
                              .first_op = static_cast<uint32_t>(trace.ops.size()),
                              .weight = op.weight});
    }
    model::Split& split = trace.splits.back();
    ++split.op_count;
    widen(trace.spans[split.span], op.span);
    Span& added = trace.ops.emplace_back(op.span);
    added.kind = SpanKind::kOp;
    added.parent = split.span;
  }
}

void visit_nested(const std::vector<Span>& spans, const std::function<void(uint32_t, uint32_t)>& visit) {
  std::vector<uint32_t> order(spans.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, {}, [&](uint32_t i) { return std::tuple(spans[i].track, spans[i].start_ns, -spans[i].duration_ns); });
  std::vector<uint32_t> open;
  for (const uint32_t index : order) {
    const Span& span = spans[index];
    const auto encloses = [&](const Span& outer) {
      return outer.track == span.track && span.start_ns < outer.end_ns() && span.end_ns() <= outer.end_ns();
    };
    while (!open.empty() && !encloses(spans[open.back()])) open.pop_back();
    visit(index, open.empty() ? kNone : open.back());
    open.push_back(index);
  }
}

std::vector<uint32_t> Importer::add_nested(const std::vector<Span>& spans) {
  std::vector<uint32_t> added(spans.size());
  visit_nested(spans, [&](uint32_t index, uint32_t parent) {
    const Span& span = spans[index];
    added[index] = add_span(trace, span, span.kind, parent == kNone ? kNone : added[parent], span.subject);
  });
  return added;
}

void Importer::move_to_origin() {
  if (trace.spans.empty()) return;
  const auto lists = {&trace.spans, &trace.ops, &trace.kernel_runs};
  Span all = trace.spans[0];
  for (const auto* list : lists) {
    for (const Span& span : *list) widen(all, span);
  }
  for (auto* list : lists) {
    for (Span& span : *list) span.start_ns -= all.start_ns;
  }
  for (model::Counter& counter : trace.counters) {
    for (model::CounterSample& sample : counter.samples)
      sample.time_ns = std::clamp<int64_t>(sample.time_ns - all.start_ns, 0, all.duration_ns);
    std::ranges::stable_sort(counter.samples, {}, &model::CounterSample::time_ns);
  }
  trace.run.wall_ns = all.duration_ns;
}

}  // namespace opscope::read
