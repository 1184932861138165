#include "analyze/view/subjects.h"

#include <fmt/format.h>

#include "analyze/names.h"
#include "analyze/tables/grouping.h"
#include "analyze/tables/remainders.h"
#include "analyze/tables/row_set.h"
#include "analyze/units.h"

namespace opscope::analyze {
namespace {

using model::kNone;
using model::SpanKind;

// One a line: what the group reads from outside itself.
std::string sources_of(const model::Trace& trace, const model::OpGroup& group) {
  const model::Graph& graph = trace.graphs[group.graph];
  std::vector<std::string> lines;
  for (const uint32_t node : group.nodes) {
    for (const uint32_t source : graph.tensors[node].sources) {
      if (source == kNone || std::ranges::count(group.nodes, source) > 0) continue;
      const model::Tensor& tensor = graph.tensors[source];
      lines.push_back(plain_name(trace.strings[tensor.name]) + "\t" + shape_name(trace, tensor));
    }
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

std::string launch_of(const model::Kernel& kernel) {
  std::vector<std::string> parts;
  if (kernel.grid[0] > 0)
    parts.push_back(fmt::format("grid {}, block {}", fmt::join(kernel.grid, "×"), fmt::join(kernel.block, "×")));
  if (kernel.registers >= 0) parts.push_back(fmt::format("{} registers", kernel.registers));
  if (kernel.shared_bytes > 0) parts.push_back(format_bytes(static_cast<double>(kernel.shared_bytes)) + " shared");
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string split_detail(const model::Split& split) {
  std::vector<std::string> parts = {split.has_ops ? format_count(split.op_count) + " ops" : "ops not timed"};
  if (split.threads > 1) parts.push_back(fmt::format("{} threads", split.threads));
  if (split.as_device_graph) parts.emplace_back("launched as one device graph");
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string call_name(const model::Call& call) {
  switch (call.kind) {
    case model::CallKind::kLoadModel: return "load model";
    case model::CallKind::kCreateContext: return "create context";
    case model::CallKind::kEncode: return "encode call";
    case model::CallKind::kMel: return "mel spectrogram";
    default: return "decode call";
  }
}

}  // namespace

Subjects::Facts Subjects::describe_op(const model::Span& op) const {
  const model::Trace& trace = profile_.trace;
  const model::OpGroup& group = trace.groups[op.subject];
  Facts facts = {{"kind", "op"},
                 {"name", op_name(trace, group)},
                 {"result", shape_name(trace, trace.graphs[group.graph].tensors[group.nodes.back()])},
                 {"sources", text_or_unknown(sources_of(trace, group))}};
  for (const Grouping& grouping : groupings()) {
    if (grouping.naming.of_op) facts[grouping.key] = grouping.naming.of_op(profile_, group);
  }
  if (op.experts > 0) facts["detail"] = fmt::format("{} experts in use", op.experts);
  if (const auto cost = cost_of(trace, group, op.experts)) {
    facts["bytes"] = whole(cost->bytes());
    facts["flops"] = whole(cost->flops);
  }
  return facts;
}

Subjects::Facts Subjects::describe(const model::Span& span) const {
  const model::Trace& trace = profile_.trace;
  switch (span.kind) {
    case SpanKind::kOp: return describe_op(span);
    case SpanKind::kKernel: {
      // A kernel is selected along with its op, but the op's cost is not its own.
      Facts facts = span.parent == kNone ? Facts() : describe_op(trace.ops[span.parent]);
      facts["kind"] = "kernel";
      facts["name"] = trace.strings[trace.kernels[span.subject].name];
      facts["detail"] = text_or_unknown(launch_of(trace.kernels[span.subject]));
      facts["bytes"] = facts["flops"] = Cell();
      return facts;
    }
    case SpanKind::kCopy: {
      const model::Copy& copy = trace.copies[span.subject];
      Facts facts = {{"kind", "copy"}, {"name", copy_name(copy.direction)}, {"bytes", copy.bytes}};
      for (const Grouping& grouping : groupings()) {
        if (grouping.naming.of_copy) facts[grouping.key] = grouping.naming.of_copy(profile_, copy);
      }
      facts["backend"] = trace.strings[copy.backend];
      return facts;
    }
    case SpanKind::kSplit: {
      const model::Split& split = trace.splits[span.subject];
      const std::string& backend = trace.strings[split.backend];
      return {{"kind", "split"}, {"name", backend + " split"}, {"backend", backend}, {"detail", split_detail(split)}};
    }
    case SpanKind::kCall: {
      const model::Call& call = trace.calls[span.subject];
      return {{"kind", "call"}, {"name", call_name(call)}, {"detail", text_or_unknown(call.failed ? "failed" : "")}};
    }
    case SpanKind::kGraph: return {{"kind", "graph"}, {"name", "graph"}};
    case SpanKind::kWait: return {{"kind", "wait"}, {"name", "wait for " + trace.name_of(span)}};
    default: return {{"kind", "task"}, {"name", trace.name_of(span)}};
  }
}

uint32_t Subjects::of(const Facts& facts) { return rows_.try_emplace(facts, rows_.size()).first->second; }

uint32_t Subjects::of(const model::Span& span) {
  const auto look_up = [&] {
    Facts facts = describe(span);
    facts["method"] = method_name(span.method);
    return of(facts);
  };
  const auto cached = [&](auto& rows, auto key) {
    const auto [entry, is_new] = rows.try_emplace(key);
    return is_new ? entry->second = look_up() : entry->second;
  };
  if (span.kind == SpanKind::kOp) {
    return cached(row_of_op_,
                  uint64_t{span.subject} << 32 | uint64_t{span.experts} << 8 | static_cast<uint8_t>(span.method));
  }
  if (span.kind != SpanKind::kKernel) return look_up();
  return cached(row_of_kernel_,
                std::pair(span.parent == kNone ? kNone : profile_.trace.ops[span.parent].subject, span.subject));
}

Table Subjects::to_table() const {
  Table table{"subjects", "", {}, {}, {}};
  std::vector<std::string_view> keys = {"kind", "name", "result", "sources", "detail", "method", "bytes", "flops"};
  for (const Grouping& grouping : groupings()) {
    if (grouping.naming.of_op) keys.push_back(grouping.key);
  }
  for (const std::string_view key : keys) table.columns.push_back({std::string(key), ""});
  table.rows.resize(rows_.size());
  for (const auto& [facts, row] : rows_) {
    for (const std::string_view key : keys) table.rows[row].push_back(facts.contains(key) ? facts.at(key) : Cell());
  }
  return table;
}

Table breakdown_table(const Profile& profile, Subjects& subjects) {
  std::map<std::pair<uint32_t, uint32_t>, Row> sums;
  for (const OpTotal& total : profile.totals) {
    const model::Span op{.subject = total.group, .kind = SpanKind::kOp, .method = total.method};
    Row& sum = sums[{total.stage, subjects.of(op)}];
    sum.calls += total.tally && total.tally->calls == 0 ? NAN : total.calls;
    sum.total_ns += total.total_ns;
    sum.self_ns = sum.self_ns.value_or(0) + total.total_ns - total.wait_ns - total.compile_ns - total.nested_ns;
    sum.add_cost(total.cost);
  }
  for (const uint32_t index : profile.copy_spans) {
    const model::Span& span = profile.trace.spans[index];
    Row& sum = sums[{profile.stage_of_span(index), subjects.of(span)}];
    sum.calls += 1;
    sum.total_ns += static_cast<double>(span.duration_ns);
    sum.add_cost(Cost{.bytes_read = static_cast<double>(profile.trace.copies[span.subject].bytes)});
  }
  for (uint32_t stage = 0; stage < profile.stages.size() && !profile.filter.picks_rows(); ++stage) {
    if (!profile.counts_in_rows(profile.stages[stage])) continue;
    for (const Remainder& rest : remainders_of(profile, profile.stages[stage])) {
      const uint32_t subject =
          subjects.of({{"kind", "other"}, {"name", rest.name}, {"backend", text_or_unknown(rest.backend)}});
      sums[{stage, subject}].total_ns += rest.ns;
    }
  }

  Table table{"breakdown", "", {}, {}, {}};
  for (const char* key : {"stage", "subject", "calls", "total_ns", "self_ns", "share", "bytes", "flops"})
    table.columns.push_back({key, ""});
  // Not rounded, so that sums of them round as the report's do.
  for (const auto& [key, sum] : sums) {
    table.rows.push_back({whole(key.first), whole(key.second), ratio(sum.calls, 1), sum.total_ns,
                          sum.self_ns.value_or(sum.total_ns), ratio(sum.total_ns, profile.rows_ns), whole(sum.bytes),
                          whole(sum.flops)});
  }
  return table;
}

}  // namespace opscope::analyze
