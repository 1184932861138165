#include "write/export/slices.h"

#include <fmt/format.h>

#include <bit>

#include "analyze/layout/layout.h"
#include "analyze/tables/row_set.h"
#include "write/export/path_slices.h"
#include "write/export/request_slices.h"
#include "write/export/worker_slices.h"

namespace opscope::write {
namespace {

using analyze::Level;
using analyze::ShownSpan;
using model::kNone;
using model::SpanKind;

// Gives the spans of one piece their labels.
class Labeller {
 public:
  explicit Labeller(const analyze::WeighedPiece& piece)
      : piece_(piece), trace_(piece.selection.trace), names_(trace_) {}

  uint32_t label_of(const ShownSpan& shown) {
    const model::Span& span = *shown.span;
    const auto kind_and_method = static_cast<int64_t>(span.kind) << 8 | static_cast<int64_t>(span.method);
    if (shown.level == Level::kKernels)
      return label_for({kind_and_method, span.kernel()},
                       [&] { return describe_kernel(trace_.kernels[span.kernel()]); });
    if (shown.level == Level::kOps) {
      const model::Weight weight = piece_.weight_of(span, *shown.split);
      const analyze::Occupancy used = piece_.selection.occupancy_of(span, *shown.split);
      const int64_t variant = used.keys.in_all > 0 ? int64_t{trace_.splits.id_of(*shown.split)} : int64_t{span.experts};
      return label_for({kind_and_method | variant << 16, span.group(), std::bit_cast<int64_t>(weight.calls),
                        std::bit_cast<int64_t>(weight.time)},
                       [&] { return describe_op(span, used, shown.split->on_device, weight); });
    }
    const model::SpanId id = trace_.spans.id_of(span);
    const uint32_t step = piece_.selection.timeline.step_of[id];
    const bool counts_as_copy = span.kind == SpanKind::kCopy && piece_.selection.counts_copy(id);
    int64_t about = span.kind == SpanKind::kCall || span.kind == SpanKind::kGraph ? step : span.subject;
    if (span.kind == SpanKind::kSplit) about = static_cast<int64_t>(trace_.splits[span.split()].backend);
    return label_for({kind_and_method, about, counts_as_copy}, [&] {
      return describe_span(span, step == kNone ? nullptr : &piece_.selection.timeline.steps[step], counts_as_copy);
    });
  }

  std::vector<Label> labels;

 private:
  template <class Make>
  uint32_t label_for(const std::array<int64_t, 4>& key, Make make) {
    const auto [entry, is_new] = known_.try_emplace(key, labels.size());
    if (is_new) labels.push_back(make());
    return entry->second;
  }

  Label describe_span(const model::Span& span, const analyze::Step* step, bool counts_as_copy) const {
    const std::string phase = step ? step->phase.name() : "graph";
    std::vector<Argument> arguments;
    if (step && step->tokens && (span.kind == SpanKind::kCall || step->graphs == 1))
      arguments.push_back({"tokens", *step->tokens});
    switch (span.kind) {
      case SpanKind::kCall: return {phase, "opscope.call", arguments};
      case SpanKind::kGraph: return {"graph", "opscope.graph", arguments};
      case SpanKind::kSplit:
        return {trace_.strings[trace_.splits[span.split()].backend] + " split",
                "opscope.split",
                {{"method", analyze::method_name(span.method)}}};
      case SpanKind::kWait: return {"wait for " + trace_.name_of(span), "opscope.wait", {}};
      case SpanKind::kCopy: {
        const model::Copy& copy = trace_.copies[span.copy()];
        // Those of loading are in no report's rows unless asked for.
        return {analyze::copy_name(copy.direction),
                counts_as_copy ? "opscope.copy" : "opscope.task",
                {{"backend", trace_.strings[copy.backend]},
                 {"tensor", trace_.strings[copy.tensor]},
                 {"bytes", copy.bytes}}};
      }
      default: return {trace_.name_of(span), "opscope.task", {}};
    }
  }

  Label describe_op(const model::Span& op, const analyze::Occupancy& used, bool on_device, model::Weight weight) const {
    const model::OpGroup& group = trace_.groups[op.group()];
    Label label{analyze::op_name(trace_, group),
                trace_.ops_nest && !on_device ? "opscope.nested_op" : "opscope.op",
                {{"backend", trace_.strings[group.backend]}, {"method", analyze::method_name(op.method)}}};
    const model::Tensor& result = trace_.graphs[group.graph].tensors[group.nodes.back()];
    std::vector<Argument>& arguments = label.arguments;
    if (result.name != model::StringId::kEmpty) arguments.push_back({"tensor", trace_.strings[result.name]});
    const analyze::Layer* layer = names_.layer_of(group);
    if (layer && layer->number) arguments.push_back({"layer", int64_t{*layer->number}});
    if (layer && !layer->stack.empty()) arguments.push_back({"block", layer->name()});
    arguments.push_back({"shape", analyze::shape_name(trace_, group)});
    if (group.stated_work && group.stated_work->dtype != model::StringId::kEmpty)
      arguments.push_back({"dtype", trace_.strings[group.stated_work->dtype]});
    if (const auto cost = analyze::cost_of(trace_, group, used); cost && cost->flops < 9e18 && cost->bytes() < 9e18) {
      arguments.push_back({"flops", static_cast<int64_t>(std::llround(cost->flops))});
      arguments.push_back({"bytes", static_cast<int64_t>(std::llround(cost->bytes()))});
    }
    if (on_device) arguments.push_back({"on_device", true});
    std::vector<std::string> kernels;
    for (const model::KernelId kernel : group.kernels) kernels.push_back(trace_.strings[trace_.kernels[kernel].name]);
    if (!kernels.empty()) arguments.push_back({"kernels", kernels});
    if (weight != model::Weight()) {
      arguments.push_back({"calls_scale", weight.calls});
      arguments.push_back({"time_scale", weight.time});
    }
    return label;
  }

  Label describe_kernel(const model::Kernel& kernel) const {
    Label label{trace_.strings[kernel.name], "opscope.kernel", {}};
    constexpr std::array<std::string_view, 6> kKeys = {"grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z"};
    for (size_t i = 0; i < kKeys.size() && kernel.grid[0] > 0; ++i)
      label.arguments.push_back({kKeys[i], int64_t{i < 3 ? kernel.grid[i] : kernel.block[i - 3]}});
    if (kernel.registers >= 0) label.arguments.push_back({"registers per thread", int64_t{kernel.registers}});
    if (kernel.shared_bytes >= 0) label.arguments.push_back({"shared memory", kernel.shared_bytes});
    return label;
  }

  const analyze::WeighedPiece& piece_;
  const model::Trace& trace_;
  analyze::NamedOps names_;
  std::map<std::array<int64_t, 4>, uint32_t> known_;
};

// From a place in the list of shown spans to another.
using Flow = std::pair<uint32_t, uint32_t>;

// A kernel's flow starts at its launch, where the file gives that. Otherwise a graph's nth submission starts its nth
// split on a device, and the flow ends at the first kernel, or as near as is known.
std::vector<Flow> flows_among(const model::Trace& trace, const std::vector<ShownSpan>& spans) {
  std::vector<Flow> flows;
  std::vector<uint32_t> place_of_span(trace.spans.size(), kNone);
  std::vector<uint32_t> first_of_split(trace.splits.size(), kNone);
  for (uint32_t place = 0; place < spans.size(); ++place) {
    const ShownSpan& shown = spans[place];
    if (shown.level == Level::kOutline) {
      place_of_span[trace.spans.id_of(*shown.span)] = place;
      continue;
    }
    uint32_t& first = first_of_split[trace.splits.id_of(*shown.split)];
    if (first == kNone || shown.parent == first) first = place;
    const uint32_t run = shown.level == Level::kKernels ? uint32_t{trace.kernel_runs.id_of(*shown.span)} : kNone;
    if (run < trace.launches.size() && trace.launches[run] != kNone)
      flows.emplace_back(place_of_span[trace.launches[run]], place);
  }
  std::map<uint32_t, std::vector<uint32_t>> submits;  // by graph
  for (uint32_t index = 0; index < trace.spans.size(); ++index) {
    const model::Span& span = trace.spans[index];
    if (span.kind == SpanKind::kTask && trace.name_of(span) == model::task::kSubmit)
      submits[span.parent].push_back(index);
  }
  for (auto& [graph, list] : submits)
    std::ranges::sort(list, std::greater(), [&](uint32_t i) { return trace.spans[i].start_ns; });
  for (size_t index = 0; index < trace.splits.size() && !submits.empty(); ++index) {
    const model::Split& split = trace.splits[index];
    std::vector<uint32_t>& waiting = submits[trace.spans[split.span].parent];
    if (split.is_implied || !trace.tracks[trace.spans[split.span].track].on_device || waiting.empty()) continue;
    flows.emplace_back(place_of_span[waiting.back()],
                       first_of_split[index] == kNone ? place_of_span[split.span] : first_of_split[index]);
    waiting.pop_back();
  }
  std::erase_if(flows, [](const Flow& flow) { return flow.first == kNone || flow.second == kNone; });
  return flows;
}

class Slicer {
 public:
  Slices slice(const analyze::WeighedPiece& piece) {
    const model::Trace& trace = piece.selection.trace;
    std::vector<ShownSpan> spans = analyze::shown_spans_of(piece.selection);
    const size_t known_lanes = layout_.lanes.size();
    const std::vector<uint32_t> order = layout_.place(trace, spans);
    std::vector<uint32_t> slice_of(spans.size());
    for (uint32_t index = 0; index < order.size(); ++index) slice_of[order[index]] = index;

    Slices out{{}, lanes_from(known_lanes), std::vector<Slice>(spans.size()), {}};
    Labeller labeller(piece);
    for (uint32_t place = 0; place < spans.size(); ++place) {
      const ShownSpan& shown = spans[place];
      Slice& slice = out.slices[slice_of[place]] = {shown.span->start_ns, shown.span->duration_ns,
                                                    labeller.label_of(shown), numbers_[shown.lane]};
      if (shown.level == Level::kKernels)
        slice.op = out.slices[slice_of[shown.parent]].op = earlier_ops_ + shown.span->parent;
    }
    for (const auto& [from, to] : flows_among(trace, spans))
      out.launches.emplace(slice_of[from], out.slices[slice_of[to]].flow = flows_++);
    earlier_ops_ += trace.ops.size();
    out.labels = std::move(labeller.labels);
    return out;
  }

  Slices slice_workers(const analyze::WeighedPiece& piece) {
    Slices out = workers_.slice(piece.selection, lane_count_);
    lane_count_ += static_cast<uint32_t>(out.new_lanes.size());
    return out;
  }

  Slices slice_path(const analyze::WeighedPiece& piece) {
    Slices out = path_.slice(piece.selection, lane_count_, flows_);
    lane_count_ += static_cast<uint32_t>(out.new_lanes.size());
    return out;
  }

  uint32_t lane_count() const { return lane_count_; }

 private:
  std::vector<NamedLane> lanes_from(size_t first) {
    std::vector<NamedLane> named;
    for (auto index = static_cast<uint32_t>(first); index < layout_.lanes.size(); ++index) {
      const analyze::Layout::Lane& lane = layout_.lanes[index];
      const analyze::TrackList::Track& track = layout_.tracks.all()[lane.track];
      named.push_back({numbers_.emplace_back(lane_count_++),
                       lane.number == 0 ? track.name : fmt::format("{} ({})", track.name, lane.number + 1),
                       track.process});
    }
    return named;
  }

  analyze::Layout layout_{false};
  WorkerLanes workers_;
  PathLanes path_;
  std::vector<uint32_t> numbers_;  // of the layout's lanes, among those and the workers'
  uint32_t lane_count_ = 0;
  uint64_t earlier_ops_ = 0;
  uint64_t flows_ = 0;
};

}  // namespace

void for_each_piece_of_slices(const Exported& exported, DerivedLanes derived,
                              const std::function<void(const Slices&)>& visit) {
  Slicer slicer;
  exported.run.revisit(exported.profile, [&](const analyze::WeighedPiece& piece) {
    visit(slicer.slice(piece));
    if (derived == DerivedLanes::kLeftOut) return;
    visit(slicer.slice_workers(piece));
    visit(slicer.slice_path(piece));
  });
  if (!exported.profile.requests.kept.empty()) visit(slices_of_requests(exported.profile, slicer.lane_count()));
}

}  // namespace opscope::write
