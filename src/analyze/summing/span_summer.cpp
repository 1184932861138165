#include "analyze/summing/span_summer.h"

namespace opscope::analyze {
namespace {

using model::kNone;
using model::SpanKind;

// A server's masks and inputs come in a size for each batch and depth.
constexpr size_t kMostCopiesBySize = 20'000;

// The copies between a split and its neighbours.
double copies_around_ns(const model::Trace& trace, const model::Split& split) {
  const auto& spans = trace.spans;
  double ns = 0;
  for (const int direction : {-1, 1}) {
    for (size_t i = size_t{split.span} + static_cast<size_t>(direction); i < spans.size();
         i += static_cast<size_t>(direction)) {
      if (spans[i].kind == SpanKind::kSplit || spans[i].parent != spans[split.span].parent) break;
      if (spans[i].kind == SpanKind::kCopy) ns += static_cast<double>(spans[i].duration_ns);
    }
  }
  return ns;
}

// The split that each copy within a graph brings an input to: the next that its thread submitted.
std::vector<model::SplitId> receiving_splits(const model::Trace& trace) {
  std::vector<model::SplitId> receivers(trace.spans.size());
  const model::Span* next = nullptr;
  for (size_t i = trace.spans.size(); i-- > 0;) {
    const model::Span& span = trace.spans[i];
    if (span.kind == SpanKind::kSplit) next = &span;
    if (span.kind == SpanKind::kCopy && next && span.parent == next->parent) receivers[i] = next->split();
  }
  return receivers;
}

template <class Number, class... Values>
std::array<Number, sizeof...(Values)> key_of(Values... values) {
  return {static_cast<Number>(values)...};
}

}  // namespace

void SpanSummer::add(const Selection& selection, const std::vector<uint32_t>& stages, Profile& profile) {
  add_splits(selection, stages, profile);
  add_whole_graphs(selection, stages, profile);
  add_copies(selection, stages, profile);
  add_graphs_and_tasks(selection, stages, profile);
}

void SpanSummer::add_splits(const Selection& selection, const std::vector<uint32_t>& stages, Profile& profile) {
  const model::Trace& trace = selection.trace;
  for (const model::Split& split : trace.splits) {
    if (selection.stage_of_span(split.span) == kNone) continue;
    const model::Span& span = trace.spans[split.span];
    const SplitTotal like{stages[selection.stage_of_span(split.span)],
                          merger_.merged(split.backend),
                          merger_.merged(split.graph),
                          span.method,
                          split.threads,
                          split.on_device,
                          split.as_device_graph};
    const auto [entry, is_new] =
        splits_.try_emplace(key_of<uint32_t>(like.stage, like.backend, like.graph, like.method, like.threads,
                                             like.on_device, like.as_device_graph),
                            profile.splits.size());
    SplitTotal& total = is_new ? profile.splits.emplace_back(like) : profile.splits[entry->second];
    total.was_passed_over = total.was_passed_over || split.role == model::SampleRole::kPassedOver;
    if (selection.filter.admits_time(span.start_ns)) {
      total.calls += 1;
      total.total_ns += static_cast<double>(span.duration_ns);
      if (!split.on_device) total.copies_around_ns += copies_around_ns(trace, split);
    }
    if (selection.stage_of(split) == kNone) continue;
    Stage& stage = profile.stages[like.stage];
    (split.on_device ? stage.device_splits : stage.host_splits).timed += split.has_ops ? 1 : 0;
    // Others without ops belong to a cohort.
    if (!split.has_ops && !split.takes_part_in_sampling())
      stage.untimed_ns[like.backend] += selection.filter.clipped_ns(span.start_ns, span.end_ns());
  }
}

void SpanSummer::add_whole_graphs(const Selection& selection, const std::vector<uint32_t>& stages, Profile& profile) {
  const model::Trace& trace = selection.trace;
  WholeGraph whole;
  std::vector<uint32_t> key;
  for (size_t next = 0; next < trace.splits.size();) {
    const model::SpanId parent = trace.spans[trace.splits[next].span].parent;
    const uint32_t stage = selection.stage_of_span(trace.splits[next].span);
    whole.splits.clear();
    key.clear();
    for (; next < trace.splits.size() && trace.spans[trace.splits[next].span].parent == parent; ++next) {
      const model::Split& split = trace.splits[next];
      if (stage == kNone || split.graph == kNone || split.graph == trace.built_graph.graph) continue;
      whole.splits.push_back({merger_.merged(split.graph), merger_.merged(split.backend)});
      key.push_back(whole.splits.back().graph);
    }
    if (key.empty()) continue;
    key.push_back(whole.stage = stages[stage]);
    if (whole_graphs_.insert(key).second) profile.whole_graphs.push_back(whole);
  }
}

void SpanSummer::add_copies(const Selection& selection, const std::vector<uint32_t>& stages, Profile& profile) {
  const model::Trace& trace = selection.trace;
  const std::vector<model::SplitId> receivers = receiving_splits(trace);
  for (const model::SpanId index : selection.copy_spans) {
    const model::Span& span = trace.spans[index];
    const model::Copy& copy = trace.copies[span.copy()];
    CopyTotal like{stages[selection.stage_of_span(index)],
                   {copy.direction, merger_.merged(copy.tensor), merger_.merged(copy.backend), copy.bytes,
                    merger_.merged(copy.source)},
                   span.method};
    if (receivers[index] != kNone) {
      like.for_graph = merger_.merged(trace.splits[receivers[index]].graph);
      like.for_backend = merger_.merged(trace.splits[receivers[index]].backend);
    }
    const auto key = [&] {
      return key_of<int64_t>(like.stage, copy.direction, like.copy.tensor, like.copy.backend, like.copy.bytes,
                             like.method, like.for_graph, like.for_backend, like.copy.source);
    };
    if (!trace.own_times.empty() && copies_.size() >= kMostCopiesBySize && !copies_.contains(key()))
      like.copy.bytes = CopyTotal::kVariousBytes;
    const auto [entry, is_new] = copies_.try_emplace(key(), profile.copies.size());
    CopyTotal& total = is_new ? profile.copies.emplace_back(like) : profile.copies[entry->second];
    total.calls += 1;
    total.total_ns += static_cast<double>(span.duration_ns);
    total.bytes += static_cast<double>(copy.bytes);
    total.durations_ns.add(static_cast<float>(span.duration_ns));
    if (!profile.has_exact_percentiles) total.durations_ns.condense();
  }
}

void SpanSummer::add_graphs_and_tasks(const Selection& selection, const std::vector<uint32_t>& stages,
                                      Profile& profile) {
  const model::Trace& trace = selection.trace;
  const Filter& filter = selection.filter;
  std::map<std::pair<uint32_t, model::StringId>, TaskTotal> tasks;
  for (uint32_t index = 0; index < trace.spans.size(); ++index) {
    const model::Span& span = trace.spans[index];
    const uint32_t stage = selection.stage_of_span(index);
    if (span.kind == SpanKind::kGraph && stage != kNone)
      graphs_.add(std::max(span.start_ns, filter.from_ns), std::min(span.end_ns(), filter.until_ns));
    if (span.kind != SpanKind::kTask || !filter.admits_time(span.start_ns) || !selection.owns(index)) continue;
    TaskTotal& total = tasks[{stage == kNone ? kNone : stages[stage], span.name()}];
    total.calls += 1;
    total.total_ns += static_cast<double>(span.duration_ns);
  }
  graphs_.end_batch();
  for (const auto& [key, added] : tasks) {
    TaskTotal& total = profile.tasks[{key.first, trace.strings[key.second]}];
    total = {total.calls + added.calls, total.total_ns + added.total_ns};
  }
}

}  // namespace opscope::analyze
