#include "analyze/view/subjects.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analyze/naming/names.h"
#include "analyze/tables/grouping.h"
#include "analyze/tables/remainders.h"
#include "analyze/tables/row_set.h"
#include "table/units.h"

namespace opscope::analyze {
namespace {

using model::kNone;
using model::SpanKind;

// One a line: what the group reads from outside itself.
std::string sources_of(const model::Catalog& catalog, const model::OpGroup& group) {
  const model::Graph& graph = catalog.graphs[group.graph];
  std::vector<std::string> lines;
  for (const uint32_t node : group.nodes) {
    for (const uint32_t source : graph.tensors[node].sources) {
      if (source == kNone || std::ranges::count(group.nodes, source) > 0) continue;
      const model::Tensor& tensor = graph.tensors[source];
      lines.push_back(plain_name(catalog.strings[tensor.name]) + "\t" + shape_name(catalog, tensor));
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

std::string split_detail(const model::Split& split, bool knows_ops) {
  std::vector<std::string> parts;
  if (knows_ops) parts.push_back(split.has_ops ? format_count(split.op_count) + " ops" : "ops not timed");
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

// Of any kind but an op, a kernel or a copy.
Subjects::Facts describe_outline(const model::Trace& trace, const model::Span& span, bool has_ops) {
  switch (span.kind) {
    case SpanKind::kSplit: {
      const model::Split& split = trace.splits[span.split()];
      const std::string& backend = trace.strings[split.backend];
      return {{"kind", "split"},
              {"name", backend + " split"},
              {"backend", backend},
              {"detail", text_or_unknown(split_detail(split, has_ops))}};
    }
    case SpanKind::kCall: {
      const model::Call& call = trace.calls[span.call()];
      return {{"kind", "call"}, {"name", call_name(call)}, {"detail", text_or_unknown(call.failed ? "failed" : "")}};
    }
    case SpanKind::kGraph: return {{"kind", "graph"}, {"name", "graph"}};
    case SpanKind::kWait: return {{"kind", "wait"}, {"name", "wait for " + trace.name_of(span)}};
    default: return {{"kind", "task"}, {"name", trace.name_of(span)}};
  }
}

}  // namespace

Subjects::Subjects() : keys_{"kind", "name", "result", "sources", "detail", "method", "bytes", "flops"} {
  for (const Grouping& grouping : groupings()) {
    if (grouping.naming.of_op) keys_.push_back(grouping.key);
  }
}

uint32_t Subjects::of(const Facts& facts) {
  std::vector<uint32_t> row;
  row.reserve(keys_.size());
  for (const std::string_view key : keys_) {
    const auto fact = facts.find(key);
    row.push_back(cells_.try_emplace(fact == facts.end() ? Cell() : fact->second, cells_.size()).first->second);
  }
  return rows_.try_emplace(std::move(row), rows_.size()).first->second;
}

Table Subjects::to_table() const {
  Table table{"subjects", "", {}, {}, {}};
  for (const std::string_view key : keys_) table.columns.push_back({std::string(key), ""});
  std::vector<const Cell*> cells(cells_.size());
  for (const auto& [cell, number] : cells_) cells[number] = &cell;
  table.rows.resize(rows_.size());
  for (const auto& [numbers, row] : rows_) {
    table.rows[row].reserve(numbers.size());
    for (const uint32_t number : numbers) table.rows[row].push_back(*cells[number]);
  }
  return table;
}

Subjects::Facts SpanSubjects::describe_op(model::GroupId id, uint32_t experts) const {
  const model::Catalog& catalog = names_.catalog;
  const model::OpGroup& group = catalog.groups[id];
  const model::Graph& graph = catalog.graphs[group.graph];
  Subjects::Facts facts = {{"kind", "op"},
                           {"name", op_name(catalog, group)},
                           {"result", shape_name(catalog, graph.tensors[group.nodes.back()])},
                           {"sources", text_or_unknown(sources_of(catalog, group))}};
  for (const Grouping& grouping : groupings()) {
    if (grouping.naming.of_op) facts[grouping.key] = grouping.naming.of_op(names_, group);
  }
  if (experts > 0) facts["detail"] = fmt::format("{} experts in use", experts);
  const bool cost_varies = graph.has_varying_shapes || attends_to_cache(catalog, group);
  if (const auto cost = cost_varies ? std::nullopt : cost_of(catalog, group, {static_cast<double>(experts)})) {
    facts["bytes"] = whole(cost->bytes());
    facts["flops"] = whole(cost->flops);
  }
  return facts;
}

uint32_t SpanSubjects::with_method(Subjects::Facts facts, model::Method method) {
  facts["method"] = method_name(method);
  return subjects_.of(facts);
}

uint32_t SpanSubjects::of_op(model::GroupId group, uint32_t experts, model::Method method) {
  const auto [entry, is_new] =
      row_of_op_.try_emplace(uint64_t{group} << 32 | uint64_t{experts} << 8 | static_cast<uint8_t>(method));
  return is_new ? entry->second = with_method(describe_op(group, experts), method) : entry->second;
}

// A kernel is selected along with its op, but the op's cost is not its own.
uint32_t SpanSubjects::of_kernel(const model::Span& op, const model::Span& run) {
  const auto [entry, is_new] = row_of_kernel_.try_emplace({op.group(), run.kernel()});
  if (!is_new) return entry->second;
  const model::Kernel& kernel = names_.catalog.kernels[run.kernel()];
  Subjects::Facts facts = describe_op(op.group(), op.experts);
  facts["kind"] = "kernel";
  facts["name"] = names_.catalog.strings[kernel.name];
  facts["detail"] = text_or_unknown(launch_of(kernel));
  facts["bytes"] = facts["flops"] = Cell();
  return entry->second = with_method(std::move(facts), run.method);
}

uint32_t SpanSubjects::of_copy(const model::Copy& copy, model::Method method) {
  Subjects::Facts facts = {{"kind", "copy"}, {"name", copy_name(copy.direction)}};
  if (copy.bytes != CopyTotal::kVariousBytes) facts["bytes"] = copy.bytes;
  for (const Grouping& grouping : groupings()) {
    if (grouping.naming.of_copy) facts[grouping.key] = grouping.naming.of_copy(names_, copy);
  }
  facts["backend"] = names_.catalog.strings[copy.backend];
  return with_method(std::move(facts), method);
}

uint32_t SpanSubjects::of(const model::Trace& trace, const model::Span& span, bool has_ops) {
  switch (span.kind) {
    case SpanKind::kOp: return of_op(span.group(), span.experts, span.method);
    case SpanKind::kKernel: return of_kernel(trace.ops[span.parent], span);
    case SpanKind::kCopy: return of_copy(trace.copies[span.copy()], span.method);
    default: return with_method(describe_outline(trace, span, has_ops), span.method);
  }
}

Table breakdown_table(const Profile& profile, Subjects& subjects) {
  SpanSubjects of_profile(subjects, NamedOps(profile.catalog));
  std::map<std::pair<uint32_t, uint32_t>, Row> sums;
  for (const OpTotal& total : profile.totals) {
    Row& sum = sums[{total.stage, of_profile.of_op(total.group, 0, total.method)}];
    sum.calls += total.tally && total.tally->calls == 0 ? NAN : total.calls;
    sum.total_ns += total.total_ns;
    sum.self_ns = sum.self_ns.value_or(0) + total.total_ns - total.wait_ns - total.compile_ns - total.nested_ns;
    sum.add_cost(total.cost);
    sum.own_whole_ns = profile.whole_of(total.on_device);
  }
  for (const CopyTotal& total : profile.copies) {
    Row& sum = sums[{total.stage, of_profile.of_copy(total.copy, total.method)}];
    sum.calls += total.calls;
    sum.total_ns += total.total_ns;
    sum.add_cost(Cost{.bytes_read = total.bytes});
    sum.own_whole_ns = profile.whole_of(true);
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
    table.rows.push_back(
        {whole(key.first), whole(key.second), ratio(sum.calls, 1), sum.total_ns, sum.self_ns.value_or(sum.total_ns),
         ratio(sum.total_ns, sum.own_whole_ns.value_or(profile.rows_ns)), whole(sum.bytes), whole(sum.flops)});
  }
  return table;
}

}  // namespace opscope::analyze
