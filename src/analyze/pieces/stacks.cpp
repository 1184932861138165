#include "analyze/pieces/stacks.h"

#include "analyze/naming/names.h"
#include "analyze/pieces/scope_sums.h"

namespace opscope::analyze {
namespace {

using model::kNone;

void add_nested_scopes(const Selection& selection, TreeBuilder& tree) {
  const model::Trace& trace = selection.trace;
  const std::vector<bool> admitted = admitted_scopes(selection);
  std::vector<uint32_t> frame_of_span(trace.spans.size());
  size_t next_scope = 0;
  for (uint32_t index = 0; index < trace.spans.size(); ++index) {
    const model::Span& span = trace.spans[index];
    const model::Track& track = trace.tracks[span.track];
    uint32_t& frame = frame_of_span[index];
    frame = span.parent == kNone ? TreeBuilder::kRoot : frame_of_span[span.parent];
    if (track.on_device && span.kind != model::SpanKind::kGraph) frame = tree.child(frame, trace.strings[track.name]);
    if (span.kind == model::SpanKind::kSplit) {
      // Every split is a kernel's call here.
      const model::KernelCall& call = trace.kernel_calls[span.split()];
      frame =
          tree.child(frame, kernel_names(trace, trace.groups[trace.ops[trace.splits[call.split].first_op].group()]));
      if (selection.admits(call)) tree.add(frame, static_cast<double>(call.self_ns));
    } else if (next_scope < trace.scopes.size() && trace.scopes[next_scope].span == index) {
      const model::Scope& scope = trace.scopes[next_scope];
      frame = tree.child(frame, span.kind == model::SpanKind::kTask ? trace.name_of(span) : trace.strings[scope.name]);
      if (admitted[next_scope++]) tree.add(frame, static_cast<double>(scope.self_ns));
    }
  }
}

void add_nested_ops(const Selection& selection, TreeBuilder& tree) {
  const model::Trace& trace = selection.trace;
  std::vector<std::string> names;
  for (const model::OpGroup& group : trace.groups) names.push_back(op_name(trace, group));
  std::vector<std::pair<const model::Span*, uint32_t>> open;
  selection.for_each_op([&](const model::Span& op, const model::Split& split) {
    const auto encloses = [&](const model::Span& outer) {
      return !split.on_device && outer.track == op.track && outer.start_ns <= op.start_ns &&
             op.start_ns < outer.end_ns() && op.end_ns() <= outer.end_ns();
    };
    while (!open.empty() && !encloses(*open.back().first)) open.pop_back();
    const uint32_t above =
        open.empty() ? tree.child(TreeBuilder::kRoot, trace.strings[trace.tracks[op.track].name]) : open.back().second;
    const uint32_t frame = open.emplace_back(&op, tree.child(above, names[op.group()])).second;
    tree.add(frame, static_cast<double>(op.duration_ns - trace.inner_time_of(op).ops_ns));
  });
}

}  // namespace

std::optional<FlameNode> nested_stacks_of(const Selection& selection) {
  const model::Trace& trace = selection.trace;
  const bool has_only_scopes = trace.events.count > 0 && trace.kernel_calls.size() == trace.splits.size();
  if (!has_only_scopes && !trace.ops_nest) return std::nullopt;
  TreeBuilder tree;
  (has_only_scopes ? add_nested_scopes : add_nested_ops)(selection, tree);
  return tree.build();
}

}  // namespace opscope::analyze
