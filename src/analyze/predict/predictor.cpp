#include "analyze/predict/predictor.h"

#include <fmt/format.h>

#include "analyze/predict/op_times.h"
#include "analyze/profile/usage.h"

namespace opscope::analyze {
namespace {

// Two runs of one command seldom differ by more than this.
constexpr double kDoubtOfAnyGpuRun = 0.03;
constexpr double kDoubtOfAnyCpuRun = 0.10;
// The processor's layers get faster or slower as more or less of them fits in its caches.
constexpr double kDoubtOfCpuLayers = 0.15;
// An op whose new time cannot be told keeps its old one, if it has no more of the stage than this.
constexpr double kMostUnknownShare = 0.02;

std::string label_of(const model::Catalog& catalog, const OpWork& work, const LoneOp& op) {
  if (work.is_guess) return "(rotations of the KV cache)";
  const std::string weight = weight_name(catalog, op.group);
  // Ops of one shape share their first's weight, so only its kind can be named.
  return op.multiplies_weights && work.layer == OpWork::kOutputLayer ? "MUL_MAT " + weight
         : op.multiplies_weights ? catalog.strings[main_node(catalog, op.group).op] + " with weights"
                                 : op_name(catalog, op.group);
}

// In one graph, on the processor or on the devices.
double stored_bytes_read(const Workload& load, OpTimes& times, bool on_device) {
  double bytes = 0;
  for (const OpWork& work : load.ops) {
    const std::optional<Cost>& cost = times.op_of(work).cost;
    if (cost && work.on_device == on_device && (cost->weight_bytes > 0 || work.live_key_share < 1))
      bytes += work.calls * cost->bytes_read;
  }
  return bytes / load.graphs;
}

// Nothing if the bandwidth of a backend that moves many of the bytes is not known.
std::optional<double> ns_at_bandwidth(const Workload& load, OpTimes& times, const Scaling& scaling) {
  double ns = 0;
  for (const OpWork& work : load.ops) {
    const LoneOp& op = times.op_of(work);
    const std::optional<double> bandwidth = scaling.bandwidth_of(op);
    if (!bandwidth && op.multiplies_weights) return std::nullopt;
    if (bandwidth && op.cost) ns += 1e9 * work.calls * op.cost->bytes() / *bandwidth;
  }
  return ns / load.tokens;
}

// Layers with a sliding window have a mask of their own.
bool has_several_masks(const Profile& profile, const Stage& stage) {
  const model::Catalog& catalog = profile.catalog;
  std::map<model::GraphId, uint32_t> mask_of_graph;
  return std::ranges::any_of(stage.totals, [&](uint32_t index) {
    const model::OpGroup& group = profile.group_of(profile.totals[index]);
    const model::Tensor& node = main_node(catalog, group);
    const std::string& op = catalog.strings[node.op];
    const uint32_t mask = op == "FLASH_ATTN_EXT" ? node.sources[3]
                          : op == "SOFT_MAX"     ? node.sources[1]
                                                 : uint32_t{model::kNone};
    return mask != model::kNone && mask_of_graph.try_emplace(group.graph, mask).first->second != mask;
  });
}

// What the program did not say of its context, as Ollama does not, is told from the shapes of its KV cache.
std::pair<model::Context, CacheLayout> context_of(const Profile& profile, const Workload& load,
                                                  const Program& program) {
  const model::ContextId id = load.stage->context;
  model::Context context = id == model::kNone ? model::Context() : profile.catalog.contexts[id];
  std::set<int64_t> cache_cells;
  int64_t cells = 1;
  int64_t streams = 1;
  for (const OpWork& work : load.ops) {
    for (const model::Tensor& tensor : work.graph.tensors) {
      if (tensor.view_source != model::kNone || !is_kv_cache(profile.catalog, work.graph, tensor)) continue;
      cache_cells.insert(tensor.shape[1] * tensor.shape[2]);
      cells = std::max(cells, *cache_cells.rbegin());
      streams = std::max(streams, tensor.shape[2]);
    }
    cells = std::max(cells, viewed_keys_of(profile.catalog, work.graph));
  }
  if (context.context_tokens == 0) context.context_tokens = static_cast<uint32_t>(cells);
  if (context.slots == 0) context.slots = static_cast<uint32_t>(streams);
  if (context.microbatch_tokens == 0)
    context.microbatch_tokens = std::min(kUsualMicrobatchTokens, context.context_tokens);
  const bool hides_window = cache_cells.size() == 1 && !program.is_on({"--swa-full"}, "LLAMA_ARG_SWA_FULL") &&
                            has_several_masks(profile, *load.stage);
  return {context, {static_cast<uint32_t>(std::min<int64_t>(streams, UINT32_MAX)), hides_window}};
}

// CUDA's default build has attention kernels only for these, and only for keys and values of one type. With other
// types it computes on the CPU or converts the whole cache for each token, neither of which scaling can foresee.
bool needs_special_cuda_build(const model::Catalog& catalog, const OpWork& work) {
  const model::Tensor& node = work.graph.tensors[0];
  if (!work.backend.starts_with("CUDA") || !is_flash_attention_on_cache(catalog, work.graph, node)) return false;
  const auto types_of = [](const model::Graph& op) {
    return std::pair(op.source(op.tensors[0], 1)->type, op.source(op.tensors[0], 2)->type);
  };
  const auto [keys, values] = types_of(work.graph);
  return types_of(work.origin->graph) != std::pair(keys, values) &&
         (keys != values || base::is_among(catalog.strings[keys], {"q4_1", "q5_0", "q5_1", "iq4_nl"}));
}

class Evaluation {
 public:
  Evaluation(const Situation& situation, const Change& change, const ChangedWorkload& changed, OpTimes& times)
      : situation_(situation),
        changed_(changed),
        times_(times),
        scaling_(times.scaling_for(change.hardware ? &*change.hardware : nullptr)) {
    const Workload& recorded = situation.recorded;
    out_ = {&change,
            recorded.stage,
            1e9 * recorded.tokens / recorded.total_ns(),
            {},
            changed.obstacle,
            Basis::kRecorded,
            {},
            {},
            memory_after(situation, change, changed.placement)};
    if (const int64_t tokens = std::llround(context_tokens_after(situation, change));
        tokens != situation.context.context_tokens)
      out_.context_tokens = tokens;
  }

  Prediction run() {
    const Workload& recorded = situation_.recorded;
    const Workload& load = changed_.load;
    for (const OpWork& work : recorded.ops)
      of_name_[label_of(situation_.catalog, work, times_.op_of(work))].before_ns +=
          work.calls * work.call_ns * work.exposure / recorded.tokens;
    for (const OpWork& work : load.ops) add(work);
    if (unknown_ns_ > kMostUnknownShare * recorded.total_ns() && out_.obstacle.empty()) out_.obstacle = why_unknown_;
    const auto is_replaced = [&](const OpWork& work) {
      return times_.op_of(work).multiplies_weights && scaling_.replaces_hardware_of(times_.op_of(work));
    };
    if (out_.change->hardware && out_.obstacle.empty() && std::ranges::none_of(load.ops, is_replaced))
      out_.obstacle = std::ranges::any_of(load.ops, &OpWork::on_device)
                          ? "the run computes on a GPU, and --device names none"
                          : "the run computes on the CPU; add --ngl to put its layers on that GPU";
    if (!out_.obstacle.empty()) {
      out_.memory.clear();
      return out_;
    }
    for (const auto& [name, member] : {std::pair("(launches and copies)", &Workload::gaps_ns),
                                       {"(between graphs)", &Workload::host_ns},
                                       {"(drafting)", &Workload::drafting_ns}})
      of_name_[name] = {"", recorded.*member / recorded.tokens, load.*member / load.tokens, Basis::kScaled};
    double token_ns = 0;
    for (auto& [name, op] : of_name_) {
      token_ns += op.after_ns;
      op.name = name;
      if (std::abs(op.after_ns - op.before_ns) > 1e-3 * recorded.total_ns() / recorded.tokens) out_.ops.push_back(op);
    }
    std::ranges::stable_sort(out_.ops, std::greater(),
                             [](const OpChange& op) { return std::abs(op.after_ns - op.before_ns); });
    out_.basis = static_cast<Basis>(std::ranges::max_element(difference_ns_) - difference_ns_.begin());
    const double cpu_share = cpu_ns_ / load.tokens / token_ns;
    const double doubt =
        std::lerp(kDoubtOfAnyGpuRun, out_.change->moves_layers() ? kDoubtOfCpuLayers : kDoubtOfAnyCpuRun, cpu_share) +
        (doubt_ns_ + changed_.doubt_ns + unknown_ns_) / load.tokens / token_ns + cpu_share * doubt_of_disturbed_run();
    out_.rate = base::Interval{1e9 / token_ns, 1e9 / token_ns / (1 + doubt), 1e9 / token_ns * (1 + doubt)};
    const auto before_ns = ns_at_bandwidth(recorded, times_, times_.scaling_for(nullptr));
    if (const auto after_ns = ns_at_bandwidth(load, times_, scaling_); before_ns && after_ns > 0)
      out_.rule_of_thumb = out_.recorded_rate * *before_ns / *after_ns;
    return out_;
  }

 private:
  // By as much as other programs may have slowed the recorded ops.
  double doubt_of_disturbed_run() const {
    constexpr double kLeastShareAdvancing = 0.1;
    const std::optional<CoreShortage> shortage = core_shortage_of(situation_.profile, *situation_.recorded.stage);
    return shortage ? 1 / std::max(shortage->share_advancing(), kLeastShareAdvancing) - 1 : 0;
  }

  void add(const OpWork& work) {
    const LoneOp& op = times_.op_of(work);
    const OpTime time =
        times_.time_of(work, scaling_, out_.change->hardware && out_.change->hardware->is_from_datasheet);
    const double calls = work.calls * work.exposure;
    const auto title = [&] {
      return op_name(situation_.catalog, op.group) + " " + shape_name(situation_.catalog, op.group);
    };
    if (time.lacks_kernel && out_.obstacle.empty())
      out_.obstacle = fmt::format("{} has no kernel for {}", op.backend, title());
    if (time.basis != Basis::kMeasured && out_.obstacle.empty() && needs_special_cuda_build(situation_.catalog, work))
      out_.obstacle =
          "CUDA's default build has no attention kernel for these types; give keys and values the same one of f16, "
          "bf16, q8_0 and q4_0";
    if (!time.call_ns) {
      unknown_ns_ += calls * work.call_ns;
      if (why_unknown_.empty() || op.multiplies_weights)
        why_unknown_ = op.cost ? fmt::format(
                                     "{} needs the bandwidth and the arithmetic rate of {}{}; `opscope peak` measures "
                                     "them, and --roof gives them",
                                     op_name(situation_.catalog, op.group), op.backend,
                                     out_.change->hardware ? ", and those of the other device too" : "")
                               : "the cost of " + op_name(situation_.catalog, op.group) + " is not known";
    }
    const double ns = calls * time.call_ns.value_or(work.call_ns);
    OpChange& sum = of_name_[label_of(situation_.catalog, work, op)];
    sum.after_ns += ns / changed_.load.tokens;
    if (sum.basis == Basis::kRecorded || time.basis == Basis::kMeasured) sum.basis = time.basis;
    difference_ns_[static_cast<size_t>(time.basis)] +=
        std::abs(ns - (work.layer == work.origin->layer && !work.is_guess ? calls * work.call_ns : 0));
    cpu_ns_ += work.on_device ? 0 : ns;
    doubt_ns_ += calls * time.doubt_ns;
  }

  const Situation& situation_;
  const ChangedWorkload& changed_;
  OpTimes& times_;
  Scaling scaling_;
  Prediction out_;
  std::map<std::string, OpChange> of_name_;
  std::array<double, 4> difference_ns_{};  // by basis
  double cpu_ns_ = 0;
  double doubt_ns_ = 0;
  double unknown_ns_ = 0;
  std::string why_unknown_;
};

}  // namespace

Predictor::Predictor(const Profile& profile) : Predictor(profile, 0, static_cast<uint32_t>(profile.stages.size())) {}
Predictor::Predictor(const Profile& profile, uint32_t stage) : Predictor(profile, stage, stage + 1) {}

Predictor::Predictor(const Profile& profile, uint32_t first_stage, uint32_t end_stage) : profile_(profile) {
  catalog_.strings = profile.catalog.strings.copy();
  catalog_.buffers = profile.catalog.buffers;
  for (uint32_t index = first_stage; index < end_stage; ++index) {
    std::optional<Workload> load = Workload::of(profile, index);
    if (!load) continue;
    const Workload& kept = workloads_.emplace_back(std::move(*load));
    const Stage& stage = profile.stages[index];
    const Program program(profile.catalog.run.processes[stage.process], &profile.catalog.run);
    const auto [context, cache] = context_of(profile, kept, program);
    situations_.push_back({profile, catalog_, kept, placements_.emplace_back(profile, kept), program,
                           contexts_.emplace_back(context), cache});
  }
}

// A changed workload is made twice rather than kept, since a server's are large.
std::vector<Prediction> Predictor::predict(std::span<const Change> changes, const Rerun& rerun) {
  OpTimes times(catalog_, profile_.catalog.run);
  for (const Situation& situation : situations_) times.note_recorded(situation.recorded);
  for (const Change& change : changes) {
    for (const Situation& situation : situations_) {
      if (!rerun || change.hardware) continue;
      const ChangedWorkload changed = apply_change(situation, change);
      const std::array graph_bytes = {stored_bytes_read(changed.load, times, false),
                                      stored_bytes_read(changed.load, times, true)};
      const double whole_ns = situation.recorded.total_ns();
      for (const OpWork& work : changed.load.ops) {
        if (changed.obstacle.empty()) times.want(work, whole_ns, graph_bytes[work.on_device ? 1 : 0]);
      }
    }
  }
  if (rerun) times.measure(rerun);
  std::vector<Prediction> predictions;
  for (const Change& change : changes) {
    for (const Situation& situation : situations_)
      predictions.push_back(Evaluation(situation, change, apply_change(situation, change), times).run());
  }
  return predictions;
}

}  // namespace opscope::analyze
