#include "write/export/slices.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <queue>
#include <utility>

#include "analyze/declared/sums.h"
#include "analyze/names.h"
#include "analyze/tables/row_set.h"

namespace opscope::write {
namespace {

using model::kNone;
using model::SpanKind;

// Spreads one track's slices, which come in order, over as few lanes as keep them properly nested.
class LanePacker {
 public:
  uint32_t place(const Slice& slice) {
    for (uint32_t lane = 0; lane < kNestingLanes; ++lane) {
      std::vector<int64_t>& ends = open_ends_[lane];
      while (!ends.empty() && ends.back() <= slice.start_ns) ends.pop_back();
      if (!ends.empty() && ends.back() < slice.end_ns()) continue;
      ends.push_back(slice.end_ns());
      return lane;
    }
    const bool reuses = !busy_.empty() && busy_.top().first <= slice.start_ns;
    const uint32_t lane = reuses ? busy_.top().second : kNestingLanes + static_cast<uint32_t>(busy_.size());
    if (reuses) busy_.pop();
    busy_.emplace(slice.end_ns(), lane);
    return lane;
  }

 private:
  // Further lanes hold one slice at a time, so that the search stays short.
  static constexpr uint32_t kNestingLanes = 8;
  using Busy = std::pair<int64_t, uint32_t>;

  std::array<std::vector<int64_t>, kNestingLanes> open_ends_;
  std::priority_queue<Busy, std::vector<Busy>, std::greater<>> busy_;
};

class Slicer {
 public:
  explicit Slicer(const analyze::Profile& profile) : profile_(profile), trace_(profile.trace) {}

  Slices run() {
    add_spans();
    add_ops();
    link_submits();
    spread_over_lanes();
    out_.counters = counters_of(trace_);
    return std::move(out_);
  }

 private:
  template <class Make>
  uint32_t label_for(const std::array<int64_t, 4>& key, Make make) {
    const auto [entry, is_new] = labels_.try_emplace(key, out_.labels.size());
    if (is_new) out_.labels.push_back(make());
    return entry->second;
  }

  uint32_t add(const model::Span& span, uint32_t label, uint32_t op = kNone) {
    out_.slices.push_back({span.start_ns, std::max<int64_t>(span.duration_ns, 0), label, span.track, op});
    return static_cast<uint32_t>(out_.slices.size() - 1);
  }

  void add_flow(uint32_t from, uint32_t to) {
    if (from == kNone || to == kNone) return;
    out_.slices[to].flow = static_cast<uint32_t>(out_.launches.size());
    out_.launches.emplace(from, out_.slices[to].flow);
  }

  Label describe_span(const model::Span& span, const analyze::Step* step, bool counts_as_copy) const {
    const std::string phase = step ? name_of(step->phase) : "graph";
    std::vector<Argument> arguments;
    if (step && step->tokens && (span.kind == SpanKind::kCall || step->graphs == 1))
      arguments.push_back({"tokens", *step->tokens});
    switch (span.kind) {
      case SpanKind::kCall: return {phase, "opscope.call", arguments};
      case SpanKind::kGraph: return {"graph", "opscope.graph", arguments};
      case SpanKind::kSplit:
        return {trace_.strings[trace_.splits[span.subject].backend] + " split",
                "opscope.split",
                {{"method", analyze::method_name(span.method)}}};
      case SpanKind::kWait: return {"wait for " + trace_.name_of(span), "opscope.wait", {}};
      case SpanKind::kCopy: {
        const model::Copy& copy = trace_.copies[span.subject];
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

  void add_spans() {
    const analyze::Filter& filter = profile_.filter;
    slice_of_span_.assign(trace_.spans.size(), kNone);
    std::vector<bool> is_in_phase(trace_.spans.size());
    const std::vector<bool> scopes = filter.phases.empty() ? std::vector<bool>() : analyze::admitted_scopes(profile_);
    for (size_t i = 0; i < scopes.size(); ++i) is_in_phase[trace_.declared.scopes[i].span] = scopes[i];
    for (uint32_t index = 0; index < trace_.spans.size(); ++index) {
      const model::Span& span = trace_.spans[index];
      const uint32_t step_index = profile_.timeline.step_of[index];
      const analyze::Step* step = step_index == kNone ? nullptr : &profile_.timeline.steps[step_index];
      const bool counts_as_copy = std::ranges::binary_search(profile_.copy_spans, index);
      const bool admitted = step ? profile_.stage_of_span(index) != kNone
                                 : (filter.phases.empty() || is_in_phase[index]) && filter.contexts.empty();
      if (!admitted || span.start_ns >= filter.to_ns || span.end_ns() < filter.from_ns ||
          (span.kind == SpanKind::kCopy && filter.picks_rows() && !counts_as_copy))
        continue;
      // Other formats mark no splits, and one that spans a whole thread says nothing.
      if (span.kind == SpanKind::kSplit && trace_.imported && trace_.calls.empty()) continue;
      const bool is_step = span.kind == SpanKind::kCall || span.kind == SpanKind::kGraph;
      const int64_t subject = span.kind == SpanKind::kSplit ? static_cast<int64_t>(trace_.splits[span.subject].backend)
                              : is_step                     ? step_index
                                                            : span.subject;
      const std::array<int64_t, 4> key = {static_cast<int64_t>(span.kind), subject, static_cast<int64_t>(span.method),
                                          counts_as_copy};
      slice_of_span_[index] = add(span, label_for(key, [&] { return describe_span(span, step, counts_as_copy); }));
    }
  }

  Label describe_op(const analyze::OpTotal& total, analyze::Weight weight) const {
    const model::OpGroup& group = profile_.group_of(total);
    Label label{analyze::op_name(trace_, group),
                trace_.imported.nested_ns.empty() || total.on_device ? "opscope.op" : "opscope.nested_op",
                {{"backend", trace_.strings[group.backend]}, {"method", analyze::method_name(total.method)}}};
    const model::Tensor& result = trace_.graphs[group.graph].tensors[group.nodes.back()];
    std::vector<Argument>& arguments = label.arguments;
    if (result.name != model::StringId::kEmpty) arguments.push_back({"tensor", trace_.strings[result.name]});
    if (const auto layer = profile_.layer_of(group)) arguments.push_back({"layer", int64_t{*layer}});
    arguments.push_back({"shape", analyze::shape_name(trace_, group)});
    if (group.declared && group.declared->dtype != model::StringId::kEmpty)
      arguments.push_back({"dtype", trace_.strings[group.declared->dtype]});
    if (total.cost && total.cost->flops < 9e18 && total.cost->bytes() < 9e18) {
      arguments.push_back({"flops", static_cast<int64_t>(std::llround(total.cost->flops / total.calls))});
      arguments.push_back({"bytes", static_cast<int64_t>(std::llround(total.cost->bytes() / total.calls))});
    }
    if (total.on_device) arguments.push_back({"on_device", true});
    std::vector<std::string> kernels;
    for (const uint32_t kernel : group.kernels) kernels.push_back(trace_.strings[trace_.kernels[kernel].name]);
    if (!kernels.empty()) arguments.push_back({"kernels", kernels});
    if (weight.calls != 1 || weight.time != 1) {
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

  void add_ops() {
    first_of_split_.assign(trace_.splits.size(), kNone);
    profile_.for_each_op([&](uint32_t total, const model::Span& op, analyze::Weight weight, const model::Split& split) {
      const auto index = static_cast<uint32_t>(&op - trace_.ops.data());
      const auto kernels = std::ranges::equal_range(trace_.kernel_runs, index, {}, &model::Span::parent);
      const std::array<int64_t, 4> key = {static_cast<int64_t>(SpanKind::kOp), total,
                                          std::bit_cast<int64_t>(weight.calls), std::bit_cast<int64_t>(weight.time)};
      const uint32_t slice = add(op, label_for(key, [&] { return describe_op(profile_.totals[total], weight); }),
                                 kernels.empty() ? kNone : index);
      uint32_t& first = first_of_split_[static_cast<size_t>(&split - trace_.splits.data())];
      if (first == kNone) first = kernels.empty() ? slice : slice + 1;
      for (const model::Span& kernel : kernels) {
        const uint32_t label = label_for({static_cast<int64_t>(SpanKind::kKernel), kernel.subject},
                                         [&] { return describe_kernel(trace_.kernels[kernel.subject]); });
        const uint32_t added = add(kernel, label, index);
        const auto run = static_cast<size_t>(&kernel - trace_.kernel_runs.data());
        if (run < trace_.imported.launches.size() && trace_.imported.launches[run] != kNone)
          add_flow(slice_of_span_[trace_.imported.launches[run]], added);
      }
    });
  }

  // A graph's nth submission starts its nth split on a device. The flow ends at the first kernel, or as near as is
  // known.
  void link_submits() {
    std::map<uint32_t, std::vector<uint32_t>> submits;
    for (uint32_t index = 0; index < trace_.spans.size() && !trace_.imported; ++index) {
      const model::Span& span = trace_.spans[index];
      if (span.kind == SpanKind::kTask && trace_.name_of(span) == model::task::kSubmit)
        submits[span.parent].push_back(index);
    }
    for (auto& [graph, list] : submits)
      std::ranges::sort(list, std::greater(), [&](uint32_t i) { return trace_.spans[i].start_ns; });
    for (size_t index = 0; index < trace_.splits.size() && !submits.empty(); ++index) {
      const model::Span& span = trace_.spans[trace_.splits[index].span];
      std::vector<uint32_t>& waiting = submits[span.parent];
      if (!trace_.tracks[span.track].on_device || waiting.empty()) continue;
      add_flow(slice_of_span_[waiting.back()],
               first_of_split_[index] == kNone ? slice_of_span_[trace_.splits[index].span] : first_of_split_[index]);
      waiting.pop_back();
    }
  }

  // Until now, a slice's lane is its track.
  void spread_over_lanes() {
    std::vector<Slice>& slices = out_.slices;
    std::vector<uint32_t> order(slices.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(
        order, {}, [&](uint32_t i) { return std::tuple(slices[i].lane, slices[i].start_ns, -slices[i].duration_ns); });
    LanePacker packer;
    uint32_t track = kNone;
    size_t first_lane = 0;
    for (const uint32_t index : order) {
      if (std::exchange(track, slices[index].lane) != slices[index].lane) {
        packer = {};
        first_lane = out_.lanes.size();
      }
      const uint32_t lane = packer.place(slices[index]);
      const std::string& name = trace_.strings[trace_.tracks[track].name];
      if (first_lane + lane == out_.lanes.size())
        out_.lanes.push_back({lane == 0 ? name : fmt::format("{} ({})", name, lane + 1), trace_.tracks[track].process});
      slices[index].lane = static_cast<uint32_t>(first_lane + lane);
    }
    std::ranges::stable_sort(order, {}, [&](uint32_t i) { return slices[i].lane; });
    std::vector<Slice> sorted;
    sorted.reserve(slices.size());
    std::multimap<uint32_t, uint32_t> launches;
    for (const uint32_t index : order) {
      for (auto [entry, last] = out_.launches.equal_range(index); entry != last; ++entry)
        launches.emplace(sorted.size(), entry->second);
      sorted.push_back(slices[index]);
    }
    slices = std::move(sorted);
    out_.launches = std::move(launches);
  }

  const analyze::Profile& profile_;
  const model::Trace& trace_;
  Slices out_;
  std::map<std::array<int64_t, 4>, uint32_t> labels_;
  std::vector<uint32_t> slice_of_span_;
  std::vector<uint32_t> first_of_split_;
};

}  // namespace

Slices slices_of(const analyze::Profile& profile) { return Slicer(profile).run(); }

}  // namespace opscope::write
