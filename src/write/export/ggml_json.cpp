// The JSON of llama.cpp's cross-backend profiler, in its final layout.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "analyze/naming/names.h"
#include "write/export/export.h"
#include "write/export/ggml_profile.h"

namespace opscope::write {
namespace {

using model::kNone;

std::string list_of(const auto& numbers) { return fmt::format("[{}]", fmt::join(numbers, ", ")); }

// From `ne` on. A copy has no node.
std::string tensor_members(const model::Trace& trace, const model::Graph* graph, const model::Tensor* node) {
  const auto type_id = [&](const model::Tensor* tensor) {
    const model::ggml::Type* type = tensor ? model::ggml::type_named(trace.strings[tensor->type]) : nullptr;
    return type ? type->id : -1;
  };
  const auto has_shape = [](const model::Tensor* tensor) { return tensor && !tensor->shape_unknown; };
  const std::array<int64_t, 4> zeros{};
  std::vector<std::string> shapes;
  std::vector<std::string> strides;
  std::vector<int32_t> types;
  size_t count = node ? node->sources.size() : 0;
  while (count > 0 && node->sources[count - 1] == kNone) --count;
  for (size_t slot = 0; slot < count; ++slot) {
    const model::Tensor* source = graph->source(*node, slot);
    shapes.push_back(list_of(has_shape(source) ? source->shape : zeros));
    strides.push_back(list_of(has_shape(source) ? strides_of(*source) : zeros));
    types.push_back(type_id(source));
  }
  const auto sub_op = node ? model::ggml::sub_op_named(trace.strings[node->op]) : std::nullopt;
  return fmt::format(
      R"("ne": {}, "out_type": {}, "n_src": {}, "ne_src": {}, "nb_src": {}, "type_src": {}, "op_params": {}, "sub_op": {})",
      list_of(has_shape(node) ? node->shape : zeros), type_id(node), count, list_of(shapes), list_of(strides),
      list_of(types), list_of(node ? node->parameters : std::array<int32_t, 16>{}), sub_op ? sub_op->id : -1);
}

std::string string_or_null(const std::string& text) { return text.empty() ? "null" : json_string(text); }

// A record's text before its split, and after its times.
struct Around {
  std::string head;
  std::string tail;
};

// A fused group is one record, named and shaped after its first node, as Vulkan's are.
Around around_op(const model::Trace& trace, uint32_t index, size_t backend) {
  const model::OpGroup& group = trace.groups[index];
  const model::Graph& graph = trace.graphs[group.graph];
  const model::Tensor& first = graph.tensors[group.nodes.front()];
  const auto sub_op = group.stated_work ? std::nullopt : model::ggml::sub_op_named(trace.strings[first.op]);
  return {fmt::format(R"({{"type": 0, "name": {}, "backend_id": {})",
                      json_string(sub_op ? sub_op->op_class : trace.strings[first.op]), backend),
          fmt::format(R"("bytes": {:.0f}, "extra": {}, "tensor_name": {}, {})",
                      analyze::result_bytes_of(trace, group).value_or(0),
                      string_or_null(group.nodes.size() > 1 ? analyze::op_name(trace, group) : ""),
                      string_or_null(trace.strings[graph.tensors[group.nodes.back()].name]),
                      tensor_members(trace, &graph, group.stated_work ? nullptr : &first))};
}

Around around_copy(const model::Trace& trace, const model::Copy& copy, size_t backend) {
  const std::string tensor = string_or_null(trace.strings[copy.tensor]);
  return {fmt::format(R"({{"type": 1, "name": "{}", "backend_id": {})", analyze::copy_name(copy.direction), backend),
          fmt::format(R"("bytes": {}, "extra": {}, "tensor_name": {}, {})", copy.bytes, tensor, tensor,
                      tensor_members(trace, nullptr, nullptr))};
}

struct Record {
  uint32_t graph = 0;
  bool is_copy = false;
  uint32_t backend = 0;
  uint32_t split = 0;
  const model::Span* span = nullptr;
  model::Weight weight = {1, 1};
};

// In the profiler's order, which is all that tells one graph from the next.
std::vector<Record> records_of(const analyze::WeighedPiece& piece, const std::vector<ProfilerBackend>& backends) {
  const model::Trace& trace = piece.selection.trace;
  std::vector<std::pair<uint32_t, uint32_t>> places(trace.spans.size());  // graph, and split within it
  std::map<uint32_t, uint32_t> splits_so_far;
  // What is copied before the first graph goes with that.
  auto latest = static_cast<uint32_t>(std::ranges::find(trace.spans, model::SpanKind::kGraph, &model::Span::kind) -
                                      trace.spans.begin());
  for (uint32_t index = 0; index < trace.spans.size(); ++index) {
    const model::Span& span = trace.spans[index];
    const uint32_t outer = span.parent == kNone ? kNone : places[span.parent].first;
    if (span.kind == model::SpanKind::kGraph) latest = index;
    const uint32_t graph = span.kind == model::SpanKind::kSplit && outer != kNone ? outer : latest;
    places[index] = {graph, span.kind == model::SpanKind::kSplit ? splits_so_far[graph]++ : splits_so_far[graph]};
  }
  std::vector<Record> records;
  const auto add = [&](uint32_t placed_by, bool is_copy, model::StringId backend, const model::Span& span,
                       model::Weight weight) {
    records.push_back({places[placed_by].first, is_copy, static_cast<uint32_t>(id_of(backends, trace.strings[backend])),
                       places[placed_by].second, &span, weight});
  };
  piece.selection.for_each_op([&](const model::Span& op, const model::Split& split) {
    add(split.span, false, trace.groups[op.group()].backend, op, piece.weight_of(op, split));
  });
  for (const uint32_t index : piece.selection.copy_spans)
    add(index, true, trace.copies[trace.spans[index].copy()].backend, trace.spans[index], {1, 1});
  std::ranges::stable_sort(
      records, {}, [](const Record& r) { return std::tuple(r.graph, r.is_copy, r.is_copy ? 0 : r.backend, r.split); });
  return records;
}

void add_head(const analyze::Profile& profile, const std::vector<ProfilerBackend>& backends, Output& output) {
  int64_t records = 0;
  int64_t total_ns = 0;
  for (const analyze::OpTotal& total : profile.totals) {
    records += total.samples;
    total_ns += std::min(total.sampled_ns, INT64_MAX - total_ns);
  }
  for (const analyze::CopyTotal& total : profile.copies) {
    records += std::llround(total.calls);
    total_ns += std::min<int64_t>(std::llround(total.total_ns), INT64_MAX - total_ns);
  }
  const auto out = std::back_inserter(output.text);
  fmt::format_to(out,
                 "{{\n  \"version\": 3,\n  \"profiler\": \"ggml\",\n  \"total_records\": {},\n  \"total_ns\": {},\n  "
                 "\"backends\": [",
                 records, total_ns);
  for (size_t id = 0; id < backends.size(); ++id) {
    const std::string& name = backends[id].name;
    fmt::format_to(out, R"({}    {{"id": {}, "name": {}, "device": {}, "device_type": {}}})", id ? ",\n" : "\n", id,
                   json_string(name), json_string(name),
                   backends[id].on_device ? 1
                   : name == "BLAS"       ? 3
                                          : 0);
  }
  output.text += "\n  ],\n  \"records\": [";
}

void add_records(const analyze::WeighedPiece& piece, const std::vector<ProfilerBackend>& backends, bool& is_first,
                 Output& output) {
  const model::Trace& trace = piece.selection.trace;
  const auto out = std::back_inserter(output.text);
  std::vector<Around> of_group(trace.groups.size());
  for (const Record& record : records_of(piece, backends)) {
    const model::Span& span = *record.span;
    Around of_copy;
    Around& around = record.is_copy ? of_copy : of_group[span.subject];
    if (around.head.empty())
      around = record.is_copy ? around_copy(trace, trace.copies[span.copy()], record.backend)
                              : around_op(trace, span.subject, record.backend);
    fmt::format_to(out, R"({}    {}, "split_id": {}, "start_ns": {}, "duration_ns": {}, {})",
                   std::exchange(is_first, false) ? "\n" : ",\n", around.head, record.split,
                   std::max<int64_t>(span.start_ns, 0), span.duration_ns, around.tail);
    if (record.weight.calls != 1 || record.weight.time != 1)
      fmt::format_to(out, R"(, "calls_scale": {}, "time_scale": {})", record.weight.calls, record.weight.time);
    output.text += '}';
    output.flush_if_large();
  }
}

}  // namespace

void to_ggml_json(const Exported& exported, Output& output) {
  require_timeline(exported.profile, output);
  const std::vector<ProfilerBackend> backends = profiler_backends(exported.profile);
  add_head(exported.profile, backends, output);
  bool is_first = true;
  exported.run.revisit(exported.profile,
                       [&](const analyze::WeighedPiece& piece) { add_records(piece, backends, is_first, output); });
  output.text += "\n  ]\n}\n";
}

}  // namespace opscope::write
