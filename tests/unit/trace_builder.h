// Builds synthetic traces for tests of the analyses.
#pragma once

#include "analyze/summing/filtered_run.h"

namespace opscope {

class TraceBuilder {
 public:
  using Shape = std::array<int64_t, 4>;

  TraceBuilder();

  // Tensors go into one graph, nodes and their inputs alike. Each returns the tensor's index.
  uint32_t input(std::string_view name, Shape shape, std::string_view type = "f32");
  uint32_t node(std::string_view op, std::string_view name, Shape shape, std::vector<uint32_t> sources);
  model::Tensor& tensor(uint32_t index) { return trace.graphs[0].tensors[index]; }
  uint32_t group(std::vector<uint32_t> nodes, std::string_view backend = "CPU");

  struct Op {
    uint32_t group;
    int64_t duration_ns;
    std::vector<model::ThreadTime> threads = {};
  };
  // A decode call of one sequence, which the splits and copies after it fill.
  void batch(int32_t tokens, int32_t depth);
  model::Split& split(std::string_view backend, const std::vector<Op>& ops, uint32_t threads = 1);
  void untimed_split(std::string_view backend, int64_t duration_ns);
  void copy(model::Direction direction, std::string_view tensor, int64_t bytes, int64_t duration_ns);
  void task(std::string_view name, int64_t duration_ns);
  void pause(int64_t duration_ns) { now_ns_ += duration_ns; }

  analyze::FilteredRun run() const { return {"synthetic", model::source_of(owned_trace_)}; }
  // Valid until the builder changes.
  const analyze::Profile& profile() { return profile_.emplace(run().sum_up()); }

 private:
  std::shared_ptr<model::Trace> owned_trace_ = std::make_shared<model::Trace>();

 public:
  model::Trace& trace = *owned_trace_;

 private:
  uint32_t add_span(model::SpanKind kind, size_t subject, int64_t duration_ns);

  int64_t now_ns_ = 0;
  uint32_t graph_span_ = model::kNone;
  std::optional<analyze::Profile> profile_;
};

}  // namespace opscope
