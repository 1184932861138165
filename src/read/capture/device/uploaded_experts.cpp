#include "read/capture/device/uploaded_experts.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace opscope::read {
namespace {

using BytesOfTensor = std::map<model::StringId, double>;

// Each range of experts comes with a few hundred bytes of padding, which rounding takes off.
void count_in(const model::Split& split, const BytesOfTensor& uploaded, model::Trace& trace) {
  for (model::Span& op : std::span(trace.ops).subspan(split.first_op, split.op_count)) {
    const model::OpGroup& group = trace.groups[op.subject];
    for (const uint32_t index : group.nodes) {
      const model::Graph& graph = trace.graphs[group.graph];
      const model::Tensor& node = graph.tensors[index];
      const model::Tensor* experts = trace.strings[node.op] == "MUL_MAT_ID" ? graph.source(node, 0) : nullptr;
      const auto bytes = experts ? uploaded.find(experts->name) : uploaded.end();
      if (bytes == uploaded.end() || !(bytes->second < experts->bytes())) continue;
      const double count = std::round(bytes->second / experts->bytes() * static_cast<double>(experts->shape[2]));
      op.experts = static_cast<uint32_t>(std::clamp(count, 0.0, double{UINT16_MAX}));
    }
  }
}

}  // namespace

void count_uploaded_experts(const std::vector<QueueEvent>& events, model::Trace& trace) {
  std::map<uint64_t, BytesOfTensor> of_queue;
  for (const QueueEvent& event : events) {
    const model::Span& span = trace.spans[event.span];
    BytesOfTensor& uploaded = of_queue[event.queue];
    if (span.kind == model::SpanKind::kCopy) {
      const model::Copy& copy = trace.copies[span.subject];
      if (copy.direction == model::Direction::kHostToDevice) uploaded[copy.tensor] += static_cast<double>(copy.bytes);
    } else if (span.kind == model::SpanKind::kSplit) {
      if (trace.splits[span.subject].has_ops && !uploaded.empty())
        count_in(trace.splits[span.subject], uploaded, trace);
      uploaded.clear();
    }
  }
}

}  // namespace opscope::read
