// Why a device is not busy.
#include <algorithm>

#include "analyze/findings/advice.h"
#include "analyze/profile/token_time.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

// Fewer steps than this are dominated by loading kernels and capturing graphs.
constexpr size_t kSteadySteps = 32;

TaskTotal total_of_task(const Evidence& evidence, std::string_view name) {
  const auto found = evidence.profile.tasks.find({evidence.stage_index, std::string(name)});
  return found == evidence.profile.tasks.end() ? TaskTotal() : found->second;
}

// A split is on the CPU by the user's choice if it works on weights or a KV cache that were put in host memory.
bool was_placed(const model::Catalog& catalog, const model::Graph& graph) {
  return std::ranges::any_of(graph.tensors, [&](const model::Tensor& tensor) {
    if (tensor.buffer == model::kNone) return false;
    const model::Buffer& buffer = catalog.buffers[tensor.buffer];
    return buffer.on_host && buffer.usage != model::BufferUsage::kCompute;
  });
}

// The stage's ops that ran on the CPU for want of a kernel, rather than because the user put their data there.
std::vector<const OpTotal*> fallen_back(const Evidence& evidence) {
  const model::Catalog& catalog = evidence.catalog;
  const auto multiplies = [&](const OpTotal* total) { return is_matrix_product(catalog, evidence.node_of(*total)); };
  std::vector<const OpTotal*> on_host;
  std::ranges::copy_if(evidence.totals, std::back_inserter(on_host), [](const OpTotal* it) { return !it->on_device; });
  if (!catalog.buffers.empty()) {
    if (!uses_device(evidence.stage)) return {};
    std::map<uint32_t, bool> is_placed;
    std::erase_if(on_host, [&](const OpTotal* total) {
      const auto [entry, is_new] = is_placed.try_emplace(evidence.profile.group_of(*total).graph);
      if (is_new) entry->second = was_placed(catalog, evidence.graph_of(*total));
      return entry->second;
    });
    return on_host;
  }
  // Where buffers are not known, the matrix products show where the weights are. Embeddings are always on the host.
  if (std::ranges::any_of(on_host, multiplies) || std::ranges::none_of(evidence.totals, multiplies)) return {};
  std::erase_if(on_host, [&](const OpTotal* total) {
    const model::OpGroup& group = evidence.profile.group_of(*total);
    const std::string op = op_name(catalog, group);
    return catalog.strings[group.backend] != "CPU" || op == "GET_ROWS" || op.starts_with("copy_");
  });
  return on_host;
}

std::string advice_on_attention_fallback(const Program& program) {
  const std::string settings =
      program.spell_any({{Knob::kKvCacheF16, 0}, {Knob::kKvCacheQ8, 0}, {Knob::kFlashAttentionOff, 0}});
  return fmt::format("The device has no kernel for this KV type or head size. Try {}.",
                     settings.empty() ? "it without flash attention" : settings);
}

std::string advice_on_uploads(const Program& program) {
  constexpr int64_t kLargeMicrobatchTokens = 2048;
  if (!program.has(Knob::kMicrobatchTokens)) return "Keep the weights on the device, if they fit.";
  return fmt::format("Spread each upload over more tokens with {}, or speed it up with pinned memory: {}.",
                     program.spell(Knob::kMicrobatchTokens, kLargeMicrobatchTokens), program.spell(Knob::kNoMapping));
}

bool is_steady_on_device(const Evidence& evidence) {
  return uses_device(evidence.stage) && evidence.stage.steps.count() >= kSteadySteps;
}

}  // namespace

Verdict cpu_fallback(const Evidence& evidence) {
  std::set<uint32_t> graphs;
  std::map<std::string, double> ns_of_op;
  double cost_ns = 0;
  for (const OpTotal* total : fallen_back(evidence)) {
    graphs.insert(evidence.profile.group_of(*total).graph);
    ns_of_op[op_name(evidence.catalog, evidence.profile.group_of(*total))] += total->total_ns;
    cost_ns += total->total_ns;
  }
  if (ns_of_op.empty()) return std::nullopt;
  double splits = 0;
  for (const SplitTotal& split : evidence.profile.splits) {
    if (split.on_device || split.stage != evidence.stage_index || !graphs.contains(split.graph)) continue;
    splits += split.calls;
    cost_ns += split.copies_around_ns;
  }
  if (cost_ns < 0.03 * evidence.stage.rows_ns) return std::nullopt;
  const std::string& op = largest_first(ns_of_op, std::identity()).front()->first;
  const std::string how_often =
      splits == 0 ? ""
                  : fmt::format(", {} times a graph",
                                format_count(splits / std::max(static_cast<double>(evidence.stage.graphs), 1.0)));
  return finding(
      "cpu-fallback", cost_ns,
      fmt::format("{} fell back to the CPU{}, though its data is on the device. {} takes {} of {}.", op, how_often,
                  splits == 0 ? "That" : "With the copies, that", format_share(cost_ns / evidence.stage.rows_ns),
                  evidence.profile.stage_name(evidence.stage)),
      op == "FLASH_ATTN_EXT" ? advice_on_attention_fallback(evidence.program())
                             : fmt::format("The device has no kernel for its types or shapes, which `--by "
                                           "shape --name {}` shows. Try a newer build.",
                                           op));
}

Verdict copy_bound(const Evidence& evidence) {
  const auto copy_ns = static_cast<double>(evidence.stage.budget[Activity::kCopy]);
  if (!uses_device(evidence.stage) || evidence.profile.survey.device_backends.empty() ||
      copy_ns < 0.25 * evidence.total_ns())
    return std::nullopt;
  double bytes = 0;
  double weight_bytes = 0;
  for (const uint32_t index : evidence.stage.copies) {
    const CopyTotal& total = evidence.profile.copies[index];
    bytes += total.bytes;
    if (plain_name(evidence.catalog.strings[total.copy.tensor]).ends_with(".weight")) weight_bytes += total.bytes;
  }
  const bool of_weights = weight_bytes > bytes / 2;
  // Small copies cost their latency, which a fast graph shows and no flag removes.
  if (!of_weights && bytes / copy_ns < 1) return std::nullopt;
  const std::optional<double> link =
      Roofs(evidence.catalog.run, evidence.profile.survey.device_backends.front(), true, 0)
          .rate(model::roof::kHostToDevice);
  const std::string of_link = link ? " of the link's " + format_number(*link / 1e9) : "";
  return finding(
      "copy-bound", copy_ns,
      fmt::format("Copies take {}: {} a graph at {}{} GB/s, mostly {}.", evidence.share_of_stage(copy_ns),
                  format_bytes(bytes / std::max(static_cast<double>(evidence.stage.graphs), 1.0)),
                  format_number(bytes / copy_ns), of_link,
                  of_weights ? "weights that are uploaded again for every batch" : "activations and the KV cache"),
      of_weights ? advice_on_uploads(evidence.program())
      : evidence.program().command.has({"-nkvo", "--no-kv-offload"})
          ? "Keep the KV cache on the device: leave out -nkvo."
          : "`--time` lists them. Keep the KV cache on the device, and each layer on one backend.");
}

Verdict idle_gpu(const Evidence& evidence) {
  const TokenTime parts = token_time_of(evidence.stage);
  if (!is_steady_on_device(evidence) || parts.between_graphs_ns < 0.2 * evidence.total_ns()) return std::nullopt;
  const Activity cause = largest_host_work(evidence.stage);
  return finding("idle-gpu", parts.between_graphs_ns,
                 fmt::format("The GPU waits for the host during {}, mostly for {}.{}",
                             evidence.share_of_stage(parts.between_graphs_ns), name_of_host_work(cause),
                             functions_between_graphs(evidence)),
                 advice_on_host_work(evidence, cause));
}

Verdict cuda_graphs_off(const Evidence& evidence) {
  const double gaps_ns = token_time_of(evidence.stage).launch_gaps_ns;
  if (!is_steady_on_device(evidence) || evidence.stage.phase != Phase::kDecode || gaps_ns < 0.2 * evidence.total_ns())
    return std::nullopt;
  double on_cuda = 0;
  double as_graphs = 0;
  for (const SplitTotal& split : evidence.profile.splits) {
    if (split.stage != evidence.stage_index || !evidence.catalog.strings[split.backend].starts_with("CUDA")) continue;
    on_cuda += split.calls;
    as_graphs += split.as_device_graph ? split.calls : 0;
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
  const TaskTotal captures = total_of_task(evidence, model::task::kGraphCapture);
  const double launches = total_of_task(evidence, model::task::kGraphLaunch).calls;
  const double cost_ns = captures.total_ns + total_of_task(evidence, model::task::kGraphUpdate).total_ns +
                         total_of_task(evidence, model::task::kGraphInstantiate).total_ns;
  // A healthy run captures once in 256 tokens. The launches of a split by tensor are not recorded.
  if (launches == 0 || captures.calls < 8 || captures.calls < launches / 16 || cost_ns < 0.05 * evidence.total_ns())
    return std::nullopt;
  return finding("cuda-graphs-recaptured", cost_ns,
                 fmt::format("CUDA graphs were captured {} times for {} launches, which takes {}.",
                             format_count(captures.calls), format_count(launches), evidence.share_of_stage(cost_ns)),
                 "The graph's shape keeps changing, as it does with the batch size and whenever the depth crosses a "
                 "multiple of 256 tokens. Keep those steady; turning CUDA graphs off is slower still.");
}

}  // namespace opscope::analyze
