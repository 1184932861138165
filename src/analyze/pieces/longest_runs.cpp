#include "analyze/pieces/longest_runs.h"

#include <queue>

#include "analyze/naming/names.h"

namespace opscope::analyze {
namespace {

LongRun describe_run(const model::Trace& trace, const model::Span& span) {
  if (span.kind == model::SpanKind::kCopy) {
    const model::Copy& copy = trace.copies[span.copy()];
    return {copy_name(copy.direction), "", trace.strings[copy.backend], trace.strings[copy.tensor], "", span.start_ns,
            span.duration_ns};
  }
  const bool is_kernel = span.kind == model::SpanKind::kKernel;
  LongRun run = run_of_op(trace, trace.groups[(is_kernel ? trace.ops[span.parent] : span).group()], span.duration_ns);
  if (is_kernel) run.kernel = trace.strings[trace.kernels[span.kernel()].name];
  run.start_ns = span.start_ns;
  return run;
}

}  // namespace

std::vector<LongRun> longest_runs_of(const Selection& selection, size_t count) {
  if (count == 0) return {};
  const model::Trace& trace = selection.trace;
  const auto is_longer = [](const model::Span* a, const model::Span* b) {
    return std::pair(a->duration_ns, b->start_ns) > std::pair(b->duration_ns, a->start_ns);
  };
  std::priority_queue<const model::Span*, std::vector<const model::Span*>, decltype(is_longer)> longest;
  const auto offer = [&](const model::Span& span) {
    if (longest.size() == count && !is_longer(&span, longest.top())) return;
    longest.push(&span);
    if (longest.size() > count) longest.pop();
  };
  // A framework's host ops only launch its kernels.
  const bool only_kernels = !trace.kernel_runs.empty() &&
                            (trace.ops_nest || std::ranges::any_of(trace.groups, &model::OpGroup::only_launches));
  selection.for_each_op([&](const model::Span& op, const model::Split& /*split*/) {
    const std::span<const model::Span> kernels = trace.kernel_runs_of(op);
    for (const model::Span& kernel : kernels) offer(kernel);
    if (kernels.empty() && !only_kernels) offer(op);
  });
  for (const model::SpanId copy : selection.copy_spans) offer(trace.spans[copy]);
  std::vector<LongRun> runs;
  for (; !longest.empty(); longest.pop()) runs.push_back(describe_run(trace, *longest.top()));
  std::ranges::reverse(runs);
  return runs;
}

LongRun run_of_op(const model::Catalog& catalog, const model::OpGroup& group, int64_t duration_ns) {
  return {op_name(catalog, group),
          kernel_names(catalog, group),
          catalog.strings[group.backend],
          tensor_name(catalog, group),
          shape_name(catalog, group),
          std::nullopt,
          duration_ns};
}

void keep_longest(std::vector<LongRun>& runs, size_t count) {
  std::ranges::stable_sort(runs, std::greater(), &LongRun::duration_ns);
  runs.resize(std::min(runs.size(), count));
}

}  // namespace opscope::analyze
