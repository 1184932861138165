// Other types for the weights and the KV cache.
#include <fmt/format.h>

#include "analyze/predict/changer.h"

namespace opscope::analyze {
namespace {

// Since this version, a quantised KV cache has queries, keys and values rotated by a Hadamard transform.
constexpr model::ggml::Version kFirstWithRotation = {0, 9, 10};
// How long one takes, as a share of the RoPE of a tensor of the same size. On a CPU the two are about equal.
constexpr double kGpuRotationInRopes = 0.7;

class TypeChanger : Changer {
 public:
  using Changer::Changer;

  void run() {
    if (!change_.key_type && !change_.value_type) {
      if (!change_.weights.empty()) set_types();
      return;
    }
    // These are copied first: the keys' RoPE may be fused with their write to the cache, which a new type lengthens.
    std::vector<OpWork> ropes;
    std::ranges::copy_if(load_.ops, std::back_inserter(ropes),
                         [&](const OpWork& work) { return catalog_.strings[work.graph.tensors[0].op] == "ROPE"; });
    set_types();
    set_rotations(std::move(ropes));
  }

 private:
  bool matches_a_weight(const WeightRule& rule) const {
    const Change alone{.weights = {rule}};
    return std::ranges::any_of(load_.ops, [&](const OpWork& work) {
      return std::ranges::any_of(work.graph.tensors, [&](const model::Tensor& tensor) {
        return new_type_of(situation_, alone, work.graph, tensor, work.layer) != nullptr;
      });
    });
  }

  void set_types() {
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

  // A new rotation takes its time from the RoPE of the same layer.
  void set_rotations(std::vector<OpWork> ropes) {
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
    for (OpWork& work : load_.ops) {
      if (before > 0 && is_rotation(work)) work.calls *= static_cast<double>(after) / before;
    }
    if (before > 0 || after == 0) return;
    // A layer has a RoPE for queries and one for keys, and a rotation of each of those sizes for each cache.
    for (OpWork& rotation : ropes) {
      rotation.calls *= after * (rotation.on_device ? kGpuRotationInRopes : 1);
      rotation.is_guess = true;
      load_.ops.push_back(std::move(rotation));
    }
  }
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
    const TensorType* given = rule.type_for(
        {name, root.shape[0], layer, situation.recorded.layers, name == situation.recorded.output_weight});
    type = given ? given : type;
  }
  return type;
}

void apply_types(const Situation& situation, const Change& change, ChangedWorkload& out) {
  TypeChanger(situation, change, out).run();
}

}  // namespace opscope::analyze
