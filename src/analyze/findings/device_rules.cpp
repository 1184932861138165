// Why a device is not busy.
#include <algorithm>

#include "analyze/findings/rule.h"
#include "analyze/tables/tables.h"
#include "analyze/token_time.h"

namespace opscope::analyze {
namespace {

using model::SpanKind;

// Fewer steps than this are dominated by loading kernels and capturing graphs.
constexpr size_t kSteadySteps = 32;

struct Tally {
  double count = 0;
  double ns = 0;
};

Tally tally_task(const Evidence& evidence, std::string_view name) {
  Tally tally;
  for (uint32_t i = 0; i < evidence.trace.spans.size(); ++i) {
    const model::Span& span = evidence.trace.spans[i];
    if (span.kind != SpanKind::kTask || evidence.profile.stage_of_span(i) != evidence.stage_index ||
        evidence.trace.name_of(span) != name)
      continue;
    tally.count += 1;
    tally.ns += static_cast<double>(span.duration_ns);
  }
  return tally;
}

// A split is on the CPU by the user's choice if it works on weights or a KV cache that were put in host memory.
bool was_placed(const model::Trace& trace, const model::Graph& graph) {
  return std::ranges::any_of(graph.tensors, [&](const model::Tensor& tensor) {
    if (tensor.buffer == model::kNone) return false;
    const model::Buffer& buffer = trace.buffers[tensor.buffer];
    return buffer.on_host && buffer.usage != model::BufferUsage::kCompute;
  });
}

// The copies between a split and its neighbours.
double copies_around(const Evidence& evidence, const model::Split& split) {
  const auto& spans = evidence.trace.spans;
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

bool is_steady_on_device(const Evidence& evidence) {
  return uses_device(evidence.stage) && evidence.stage.steps.size() >= kSteadySteps;
}

}  // namespace

Verdict cpu_fallback(const Evidence& evidence) {
  if (!uses_device(evidence.stage)) return std::nullopt;
  const model::Trace& trace = evidence.trace;
  std::map<uint32_t, bool> fell_back;
  std::map<std::string, double> ns_of_op;
  double cost_ns = 0;
  for (const OpTotal* total : evidence.totals) {
    const model::OpGroup& group = evidence.profile.group_of(*total);
    if (total->on_device) continue;
    if (!fell_back.contains(group.graph)) fell_back[group.graph] = !was_placed(trace, trace.graphs[group.graph]);
    if (!fell_back[group.graph]) continue;
    ns_of_op[op_name(trace, group)] += total->total_ns;
    cost_ns += total->total_ns;
  }
  double splits = 0;
  for (const model::Split& split : trace.splits) {
    if (split.on_device || !fell_back[split.graph] ||
        evidence.profile.stage_of_span(split.span) != evidence.stage_index)
      continue;
    splits += 1;
    cost_ns += copies_around(evidence, split);
  }
  if (cost_ns < 0.03 * evidence.total_ns() || ns_of_op.empty()) return std::nullopt;
  const std::string& op = largest_first(ns_of_op, std::identity()).front()->first;
  return finding("cpu-fallback", cost_ns,
                 fmt::format("{} fell back to the CPU, {} times a graph, though its data is on the device. With the "
                             "copies, that takes {}.",
                             op, format_count(splits / std::max(static_cast<double>(evidence.stage.graphs), 1.0)),
                             evidence.share_of_stage(cost_ns)),
                 op == "FLASH_ATTN_EXT" ? fmt::format("The device has no kernel for this KV type or head size. Try "
                                                      "-ctk f16 -ctv f16, or q8_0 for both, or {}.",
                                                      evidence.flag("-fa off", "-fa 0"))
                                        : fmt::format("The device has no kernel for its types or shapes, which `--by "
                                                      "shape --name {}` shows. Try a newer build.",
                                                      op));
}

Verdict copy_bound(const Evidence& evidence) {
  const auto copy_ns = static_cast<double>(evidence.stage.budget[Activity::kCopy]);
  if (!uses_device(evidence.stage) || copy_ns < 0.25 * evidence.total_ns()) return std::nullopt;
  double bytes = 0;
  double weight_bytes = 0;
  for (const uint32_t span : evidence.profile.copy_spans) {
    if (evidence.profile.stage_of_span(span) != evidence.stage_index) continue;
    const model::Copy& copy = evidence.trace.copies[evidence.trace.spans[span].subject];
    bytes += static_cast<double>(copy.bytes);
    if (plain_name(evidence.trace.strings[copy.tensor]).ends_with(".weight"))
      weight_bytes += static_cast<double>(copy.bytes);
  }
  const bool of_weights = weight_bytes > bytes / 2;
  // Small copies cost their latency, which a fast graph shows and no flag removes.
  if (!of_weights && bytes / copy_ns < 1) return std::nullopt;
  const auto on_device = std::ranges::find(evidence.trace.splits, true, &model::Split::on_device);
  const std::optional<double> link =
      on_device == evidence.trace.splits.end()
          ? std::nullopt
          : Roofs(evidence.trace.run, evidence.trace.strings[on_device->backend], true, 0)
                .rate(model::roof::kHostToDevice);
  const std::string of_link = link ? " of the link's " + format_number(*link / 1e9) : "";
  return finding(
      "copy-bound", copy_ns,
      fmt::format("Copies take {}: {} a graph at {}{} GB/s, mostly {}.", evidence.share_of_stage(copy_ns),
                  format_bytes(bytes / std::max(static_cast<double>(evidence.stage.graphs), 1.0)),
                  format_number(bytes / copy_ns), of_link,
                  of_weights ? "weights that are uploaded again for every batch" : "activations and the KV cache"),
      of_weights
          ? fmt::format("Spread each upload over more tokens with -ub 2048, or speed it up with pinned memory: {}.",
                        evidence.flag("--no-mmap", "-mmp 0"))
          : "`--time` lists them. Keep the KV cache on the device (no -nkvo), and each layer on one backend.");
}

Verdict idle_gpu(const Evidence& evidence) {
  const TokenTime parts = token_time_of(evidence.stage);
  if (!is_steady_on_device(evidence) || parts.between_graphs_ns < 0.2 * evidence.total_ns()) return std::nullopt;
  struct Cause {
    Activity activity;
    const char* name;
    const char* advice;
  };
  constexpr std::array kCauses = {
      Cause{
          Activity::kSampling, "sampling",
          "Cut the vocabulary down first, with --top-k 40, and leave out samplers and grammars that you do not need."},
      Cause{Activity::kInCall, "building graphs and their inputs",
            "Unset LLAMA_GRAPH_REUSE_DISABLE, or use a newer llama.cpp, which reuses graphs."},
      Cause{Activity::kBetween, "the program's own work between graphs",
            "Look at the program with a CPU profiler, or serve several sequences at once (-np)."},
  };
  const Cause cause = std::ranges::max(kCauses, {}, [&](const Cause& c) { return evidence.stage.budget[c.activity]; });
  return finding("idle-gpu", parts.between_graphs_ns,
                 fmt::format("The GPU waits for the host during {}, mostly for {}.",
                             evidence.share_of_stage(parts.between_graphs_ns), cause.name),
                 cause.advice);
}

Verdict cuda_graphs_off(const Evidence& evidence) {
  const double gaps_ns = token_time_of(evidence.stage).launch_gaps_ns;
  if (!is_steady_on_device(evidence) || evidence.stage.phase != Phase::kDecode || gaps_ns < 0.2 * evidence.total_ns())
    return std::nullopt;
  double on_cuda = 0;
  double as_graphs = 0;
  for (const model::Split& split : evidence.trace.splits) {
    if (evidence.profile.stage_of_span(split.span) != evidence.stage_index ||
        !evidence.trace.strings[split.backend].starts_with("CUDA"))
      continue;
    on_cuda += 1;
    as_graphs += split.as_device_graph ? 1 : 0;
  }
  if (on_cuda == 0 || as_graphs > on_cuda / 2 || evidence.stage.device_op_ns == 0) return std::nullopt;
  const bool disabled = std::ranges::any_of(
      evidence.process().variables, [](const std::string& v) { return v.starts_with("GGML_CUDA_DISABLE_GRAPHS="); });
  return finding("cuda-graphs-off", gaps_ns,
                 fmt::format("Only {} of {} CUDA splits ran as CUDA graphs, and the GPU waits for launches during {}.",
                             format_count(as_graphs), format_count(on_cuda), evidence.share_of_stage(gaps_ns)),
                 disabled ? "Unset GGML_CUDA_DISABLE_GRAPHS; even =0 turns them off."
                          : "ggml gives them up when a graph is split or keeps changing. Keep the whole model on one "
                            "GPU, or try a newer build.");
}

Verdict cuda_graphs_recaptured(const Evidence& evidence) {
  if (!is_steady_on_device(evidence)) return std::nullopt;
  const Tally captures = tally_task(evidence, model::task::kGraphCapture);
  const double launches = tally_task(evidence, model::task::kGraphLaunch).count;
  const double cost_ns = captures.ns + tally_task(evidence, model::task::kGraphUpdate).ns +
                         tally_task(evidence, model::task::kGraphInstantiate).ns;
  // A healthy run captures once in 256 tokens.
  if (captures.count < 8 || captures.count < launches / 16 || cost_ns < 0.05 * evidence.total_ns()) return std::nullopt;
  return finding("cuda-graphs-recaptured", cost_ns,
                 fmt::format("CUDA graphs were captured {} times for {} launches, which takes {}.",
                             format_count(captures.count), format_count(launches), evidence.share_of_stage(cost_ns)),
                 "The graph's shape keeps changing, as it does with the batch size and whenever the depth crosses a "
                 "multiple of 256 tokens. Keep those steady; turning CUDA graphs off is slower still.");
}

}  // namespace opscope::analyze
