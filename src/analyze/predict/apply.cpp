#include "analyze/predict/apply.h"

#include <fmt/format.h>

#include "analyze/profile/token_time.h"
#include "base/plural.h"

namespace opscope::analyze {
namespace {

// llama.cpp views its KV cache in steps of this many positions.
constexpr int64_t kViewedKeysStep = 256;
// The host fills the attention mask anew for each token, and uploads it.
constexpr double kMaskNsPerKey = 1;
constexpr double kDoubtOfMask = 4;  // times that, since it depends much on the host and the build
// One layer's experts on the CPU: the device is waited for, a token's values are copied both ways, and threads woken.
constexpr double kCrossingNs = 70'000;
// ggml computes on a device even with weights that are on the CPU, from this many tokens on.
constexpr int64_t kLeastOffloadedTokens = 32;
// Since this version, a quantised KV cache has queries, keys and values rotated by a Hadamard transform.
constexpr model::ggml::Version kFirstWithRotation = {0, 9, 9};

class Changer {
 public:
  Changer(const Situation& situation, const Change& change)
      : situation_(situation),
        catalog_(situation.catalog),
        recorded_(situation.recorded),
        change_(change),
        out_{situation.recorded, situation.placement, 0, ""},
        load_(out_.load),
        is_decode_(recorded_.stage->phase == Phase::kDecode) {
    for (size_t i = 0; i < load_.ops.size(); ++i) load_.ops[i].origin = &recorded_.ops[i];
  }

  ChangedWorkload run() {
    if (change_.moves_layers()) place();
    set_types();
    if (change_.key_type || change_.value_type) set_rotations();
    if (change_.depth) set_depth(*change_.depth);
    if (change_.slots && is_decode_) set_slots(*change_.slots);
    if (change_.draft_tokens && is_decode_) set_draft(*change_.draft_tokens);
    if (change_.microbatch_tokens && !is_decode_) set_microbatch(*change_.microbatch_tokens);
    scale_uploads();
    out_.doubt_ns += (std::abs(load_.gaps_ns - recorded_.gaps_ns) + std::abs(load_.host_ns - recorded_.host_ns)) / 2;
    return std::move(out_);
  }

 private:
  void refuse(std::string why) {
    if (out_.obstacle.empty()) out_.obstacle = std::move(why);
  }

  std::string device_to_fill() const {
    const std::vector<std::string>& used = situation_.profile.survey.device_backends;
    const std::vector<model::Device>& known = situation_.profile.catalog.run.devices;
    const auto idle = std::ranges::find_if(
        known, [](const model::Device& it) { return it.backend != kCpuBackend && it.total_bytes > 0; });
    const bool is_given = change_.hardware && std::ranges::any_of(change_.hardware->roofs, [](const model::Roof& it) {
                            return it.device != kCpuBackend;
                          });
    return !used.empty() ? used.front() : idle != known.end() ? idle->backend : is_given ? "GPU" : "";
  }

  void place() {
    const Placement& from = situation_.placement;
    const Placement& to = out_.placement = from.changed_by(change_, situation_.program, device_to_fill());
    const std::vector<DeviceTime>& devices = recorded_.stage->devices;
    if (to.devices().empty() && change_.gpu_layers != 0) return refuse("the run had no GPU; name one with --device");
    if (!change_.shares.empty() && change_.shares.size() != to.devices().size())
      return refuse(fmt::format("the run used {}, and --split names {}",
                                base::count_with_noun(to.devices().size(), "device"), change_.shares.size()));
    if (!devices.empty() && devices.front().is_in_tensor_split)
      return refuse("the run is split by tensor, and placement is known only by layer");
    if (change_.cpu_expert_layers > 0 && std::ranges::none_of(load_.ops, &OpWork::is_of_experts))
      return refuse("the model has no experts");
    if (to == from) return;
    if (is_decode_ || situation_.context.microbatch_tokens < kLeastOffloadedTokens ||
        recorded_.tokens < kLeastOffloadedTokens * recorded_.graphs) {
      move_layers(from, to, load_);
      return change_crossings(from, to);
    }
    if (devices.empty()) return move_layers(from, to, load_);
    if (!change_.shares.empty()) share_pipeline(from, to);
  }

  void change_crossings(const Placement& from, const Placement& to) {
    // What the device's own gaps and copies leave of the gaps comes with the CPU's layers.
    if (const TokenTime time = token_time_of(*recorded_.stage); from.layers_on_cpu() > 0 && !from.devices().empty()) {
      const double of_layers_ns = std::max(load_.gaps_ns - time.launch_gaps_ns - time.copies_ns, 0.0);
      load_.gaps_ns += of_layers_ns * (static_cast<double>(to.layers_on_cpu()) / from.layers_on_cpu() - 1);
    }
    const int before = from.expert_layers_on_cpu();
    const int after = to.expert_layers_on_cpu();
    load_.gaps_ns =
        before > 0 ? load_.gaps_ns * (after + 1) / (before + 1) : load_.gaps_ns + after * kCrossingNs * load_.graphs;
    // Layers on the CPU flush its caches, which about doubles the rest of the host's work until the last has gone.
    const auto warmth_of = [](const Placement& it) { return it.layers_on_cpu() > 0 ? 2.0 : 1.0; };
    if (before > 0 || after > 0 || from.devices().empty()) return;
    load_.gaps_ns *= warmth_of(to) / warmth_of(from);
    load_.host_ns *= warmth_of(to) / warmth_of(from);
  }

  // Of all devices' time. The busiest sets the pace, and the others add only the filling of the pipeline.
  double exposure_in_pipeline(const Workload& load) const {
    std::map<std::string, double> ns_of_device;
    for (const OpWork& work : load.ops) ns_of_device[work.backend] += work.on_device ? work.calls * work.call_ns : 0;
    double all_ns = 1;
    double most_ns = 0;
    for (const auto& [device, ns] : ns_of_device) all_ns += ns, most_ns = std::max(most_ns, ns);
    const double microbatches = std::max(load.graphs / load.steps, 1.0);
    return (all_ns + (microbatches - 1) * most_ns) / microbatches / all_ns;
  }

  void share_pipeline(const Placement& from, const Placement& to) {
    move_layers(from, to, load_);
    const double exposure =
        std::min(exposure_in_pipeline(load_) / exposure_in_pipeline(recorded_) * mean_exposure(), 1.0);
    for (OpWork& work : load_.ops) work.exposure = work.on_device ? exposure : work.exposure;
    out_.doubt_ns += std::abs(load_.ops_ns() - recorded_.ops_ns()) / 4;
  }

  double mean_exposure() const {
    double all_ns = 1;
    for (const OpWork& work : recorded_.ops) all_ns += work.calls * work.call_ns;
    return recorded_.ops_ns() / all_ns;
  }

  // Of the weights that a device computes with while they are on the CPU, for all graphs.
  double uploaded_bytes(const Workload& load, const Placement& placement) const {
    double bytes = 0;
    for (const OpWork& work : load.ops) {
      const std::string* home = placement.home_of(work.layer, work.is_of_experts);
      if (!work.on_device || !home || *home != kCpuBackend || work.layer == OpWork::kOutputLayer) continue;
      for (const model::Tensor& tensor : std::span(work.graph.tensors).subspan(work.graph.node_count))
        bytes += is_weight(catalog_, work.graph, tensor) ? work.calls * tensor.bytes() : 0;
    }
    return bytes;
  }

  void scale_uploads() {
    const double before = uploaded_bytes(recorded_, situation_.placement);
    const double after = uploaded_bytes(load_, out_.placement);
    if (after > 0 && (before == 0 || recorded_.upload_ns == 0))
      return refuse(
          "weights on the CPU are uploaded for each batch of a prompt, and the run has no such upload to tell its "
          "speed");
    if (before > 0) load_.gaps_ns += recorded_.upload_ns * (after / before - 1);
  }

  bool matches_a_weight(const WeightRule& rule) const {
    const Change alone{.weights = {rule}};
    return std::ranges::any_of(load_.ops, [&](const OpWork& work) {
      return std::ranges::any_of(work.graph.tensors, [&](const model::Tensor& tensor) {
        return new_type_of(situation_, alone, work.graph, tensor, work.layer) != nullptr;
      });
    });
  }

  void set_types() {
    if (change_.weights.empty() && !change_.key_type && !change_.value_type) return;
    for (const WeightRule& rule : change_.weights) {
      if (!matches_a_weight(rule)) return refuse(fmt::format("--weights {} matches no matrix of the model", rule.text));
    }
    for (OpWork& work : load_.ops) {
      const model::Graph before = work.graph;
      for (size_t index = 0; index < before.tensors.size(); ++index) {
        const model::Tensor& tensor = before.tensors[index];
        const TensorType* type = new_type_of(situation_, change_, before, tensor, work.layer);
        if (!type || type->name == catalog_.strings[tensor.type]) continue;
        const bool is_transposed = catalog_.strings[before.tensors[0].op] == "MUL_MAT" &&
                                   plain_name(catalog_.strings[before.root(tensor).name]).starts_with("cache_v");
        if (is_transposed && type->block_elements > 1)
          return refuse("a quantised V cache needs flash attention, which the run did not use");
        if (tensor.shape[0] % type->block_elements != 0)
          return refuse(fmt::format("the blocks of {} do not divide a head of {}", type->name, tensor.shape[0]));
        set_type(work.graph.tensors[index], *type, catalog_.strings);
      }
    }
  }

  // Each rotation takes about as long as the RoPE of the same layer's queries.
  void set_rotations() {
    if (situation_.program.predates(kFirstWithRotation)) return;
    const auto is_rotation = [&](const OpWork& work) { return is_hadamard_transform(catalog_, work.graph.tensors[0]); };
    const auto rotated_caches = [&](const Workload& load) {
      for (const OpWork& work : load.ops) {
        const model::Tensor& node = work.graph.tensors[0];
        if (is_flash_attention_on_cache(catalog_, work.graph, node) && work.graph.source(node, 1)->shape[0] % 64 == 0)
          return (work.graph.source(node, 1)->block_elements > 1 ? 1 : 0) +
                 (work.graph.source(node, 2)->block_elements > 1 ? 1 : 0);
      }
      return 0;
    };
    const int before = rotated_caches(recorded_);
    const int after = rotated_caches(load_);
    std::vector<OpWork> added;
    for (OpWork& work : load_.ops) {
      if (before > 0 && is_rotation(work)) work.calls *= static_cast<double>(after) / before;
      if (before > 0 || after == 0 || catalog_.strings[work.graph.tensors[0].op] != "ROPE") continue;
      // A layer has a RoPE for queries and one for keys, and a rotation of each of those sizes for each cache.
      OpWork& rotation = added.emplace_back(work);
      rotation.calls *= after;
      rotation.is_guess = true;
    }
    std::ranges::move(added, std::back_inserter(load_.ops));
  }

  void set_depth(int64_t depth) {
    // A benchmark's tokens follow the depth, and a server's are spread over all its conversations.
    constexpr double kMostTokensPast = 256;
    const auto first = static_cast<double>(recorded_.stage->steps.depths.value_or(DepthRange()).first);
    double added_keys = 0;
    for (OpWork& work : load_.ops) {
      const int64_t viewed = viewed_keys_of(catalog_, work.graph);
      if (viewed == 0) continue;
      const double live = work.live_key_share * static_cast<double>(viewed);
      const auto own = [&](double keys) {
        return is_decode_ ? std::clamp(keys - first, 0.0, kMostTokensPast) : std::max(keys - first, 0.0);
      };
      const bool knows_live_keys = work.live_key_share < 1;
      const double reach = is_decode_ && knows_live_keys ? own(live) : own(static_cast<double>(viewed));
      int64_t keys =
          std::max<int64_t>((depth + static_cast<int64_t>(reach) + kViewedKeysStep - 1) / kViewedKeysStep, 1) *
          kViewedKeysStep;
      keys = std::min(keys, window_of(work.graph));
      set_viewed_keys(catalog_, work.graph, keys);
      if (knows_live_keys)
        work.live_key_share =
            std::clamp((static_cast<double>(depth) + own(live)) / static_cast<double>(keys), 1e-3, 1.0);
      added_keys = static_cast<double>(keys - viewed);
    }
    const double mask_ns = kMaskNsPerKey * added_keys * (is_decode_ ? load_.tokens : load_.tokens / 2);
    load_.host_ns = std::max(load_.host_ns + mask_ns, load_.sampling_ns);
    out_.doubt_ns += kDoubtOfMask * std::abs(mask_ns);
  }

  // The cache of a layer with a sliding window is smaller than the context.
  int64_t window_of(const model::Graph& op) const {
    for (const model::Tensor& tensor : std::span(op.tensors).subspan(op.node_count)) {
      const bool is_cache = tensor.view_source == model::kNone && is_kv_cache(catalog_, op, tensor);
      if (is_cache && tensor.shape[1] > 1 &&
          tensor.shape[1] * tensor.shape[2] < int64_t{situation_.context.context_tokens})
        return tensor.shape[1];
    }
    return INT64_MAX;
  }

  bool keeps_a_state(const model::Graph& op) const {
    return std::ranges::any_of(op.tensors, [&](const model::Tensor& tensor) {
      const std::string name = plain_name(catalog_.strings[tensor.name]);
      return name.starts_with("cache_r") || name.starts_with("cache_s");
    });
  }

  // `tokens_for` gives the new size of each recorded batch. A prompt keeps its tokens, and so gets more or fewer
  // graphs.
  void set_batches(Batching batching, const std::function<int64_t(int64_t)>& tokens_for, bool keeps_all_tokens) {
    for (OpWork& work : load_.ops) {
      if (keeps_a_state(work.graph))
        return refuse("the model keeps a recurrent state, whose ops are not known for another batch");
      const int64_t to = work.batch_tokens > 0 ? tokens_for(work.batch_tokens) : 0;
      if (to == 0 || (to == work.batch_tokens && batching != Batching::kSlots)) continue;
      const std::optional<double> calls = set_batch_tokens(catalog_, work.graph, work.batch_tokens, to, batching);
      if (calls)
        work.calls *=
            *calls * (keeps_all_tokens ? static_cast<double>(work.batch_tokens) / static_cast<double>(to) : 1);
      work.batch_tokens = to;
    }
  }

  // Each token of a batch has its logits copied, is sampled and is sent, which is nearly all of the host's work.
  void scale_work_of_outputs(double factor) {
    double logits_ns = 0;
    for (const uint32_t index : recorded_.stage->copies) {
      const CopyTotal& copy = situation_.profile.copies[index];
      if (plain_name(catalog_.strings[copy.copy.tensor]) == "result_output") logits_ns += copy.total_ns;
    }
    // Half of such a copy is its latency.
    load_.gaps_ns += std::min(logits_ns, load_.gaps_ns) / 2 * (factor - 1);
    load_.host_ns *= factor;
  }

  void set_slots(int64_t slots) {
    if (recorded_.stage->computed_tokens != recorded_.stage->tokens || recorded_.drafting_ns > 0)
      return refuse("the run's batches hold drafts; record it without speculation");
    set_batches(
        Batching::kSlots, [&](int64_t /*tokens*/) { return slots; }, false);
    load_.tokens = load_.steps * static_cast<double>(slots);
    scale_work_of_outputs(load_.tokens / recorded_.tokens);
  }

  void set_draft(int64_t most_tokens) {
    const auto& all = situation_.profile.requests.speculation;
    const auto found = all.find(situation_.profile.number_of(recorded_.stage->context));
    if (found == all.end() || found->second.positions.empty() || found->second.has_unknown_tokens)
      return refuse("the run has no drafts whose acceptance is known; record it with speculation");
    const Speculation& seen = found->second;
    const auto recorded_most = static_cast<int64_t>(seen.positions.size());
    // Past the longest recorded draft, each token is drafted and accepted at the rate of the last one.
    double drafted = 0;
    double accepted = 0;
    std::pair<double, double> last = {static_cast<double>(seen.drafts), static_cast<double>(seen.drafts)};
    std::pair<double, double> rates = {1, 1};
    for (int64_t place = 0; place < most_tokens; ++place) {
      if (place < recorded_most) {
        const Speculation::Position& position = seen.positions[static_cast<size_t>(place)];
        rates = {static_cast<double>(position.drafted) / std::max(last.first, 1.0),
                 static_cast<double>(position.accepted) / std::max(last.second, 1.0)};
      }
      last = {last.first * rates.first, last.second * rates.second};
      drafted += last.first;
      accepted += last.second;
      if (place >= recorded_most) out_.doubt_ns += last.second / 2 / load_.tokens * recorded_.total_ns();
    }
    const double answers =
        load_.tokens - static_cast<double>(seen.accepted_tokens);  // in all steps: each gives one token of its own
    const double growth = (answers + drafted) / (answers + static_cast<double>(seen.drafted_tokens));
    const double sequences = std::max(answers / load_.steps, 1.0);
    const bool is_alone = sequences < 1.05;
    set_batches(
        Batching::kOneSequence,
        [&](int64_t tokens) {
          if (is_alone) return tokens == recorded_most + 1 ? most_tokens + 1 : std::min(tokens, most_tokens + 1);
          return std::max<int64_t>(std::llround(static_cast<double>(tokens) * growth), 1);
        },
        false);
    load_.tokens = answers + accepted;
    load_.drafting_ns *= drafted / std::max(static_cast<double>(seen.drafted_tokens), 1.0);
    scale_work_of_outputs(load_.tokens / recorded_.tokens);
  }

  void set_microbatch(int64_t tokens) {
    const int64_t recorded = std::ranges::max(recorded_.ops, {}, &OpWork::batch_tokens).batch_tokens;
    const int64_t most =
        std::min<int64_t>(tokens, std::llround(std::max(load_.tokens / load_.steps, static_cast<double>(recorded))));
    double graphs = 0;
    double new_graphs = 0;
    const auto tokens_for = [&](int64_t own) { return own == recorded ? most : std::min(own, most); };
    for (const OpWork& work : load_.ops) {
      if (work.layer != 0 || work.batch_tokens == 0) continue;
      graphs += work.calls;
      new_graphs +=
          work.calls * static_cast<double>(work.batch_tokens) / static_cast<double>(tokens_for(work.batch_tokens));
    }
    set_batches(Batching::kOneSequence, tokens_for, true);
    // Launches come with each graph, and so does the building of it, which is about half of the host's work.
    const double factor = new_graphs / std::max(graphs, 1e-9);
    load_.gaps_ns = (load_.gaps_ns - load_.upload_ns) * factor + load_.upload_ns;
    load_.host_ns *= (1 + factor) / 2;
    load_.graphs *= factor;
  }

  const Situation& situation_;
  model::Catalog& catalog_;
  const Workload& recorded_;
  const Change& change_;
  ChangedWorkload out_;
  Workload& load_;
  bool is_decode_;
};

}  // namespace

const TensorType* new_type_of(const Situation& situation, const Change& change, const model::Graph& op,
                              const model::Tensor& tensor, int layer) {
  const model::Catalog& catalog = situation.catalog;
  const model::Tensor& root = op.root(tensor);
  const std::string name = plain_name(catalog.strings[root.name]);
  if (name.starts_with("cache_k")) return change.key_type;
  if (name.starts_with("cache_v")) return change.value_type;
  // llama-quantize leaves norms, and the router of a mixture of experts, as they are.
  if (!is_weight(catalog, op, tensor) || root.shape[1] == 1 || base::contains(name, "ffn_gate_inp") ||
      base::contains(name, "_norm"))
    return nullptr;
  const TensorType* type = nullptr;
  for (const WeightRule& rule : change.weights) {
    const TensorType* given = rule.type_for(name, root.shape[0], layer, situation.recorded.layers);
    type = given ? given : type;
  }
  return type;
}

ChangedWorkload apply_change(const Situation& situation, const Change& change) {
  return Changer(situation, change).run();
}

}  // namespace opscope::analyze
