#include "analyze/predict/candidates.h"

namespace opscope::analyze {
namespace {

// What a recorded stage spends its time on, as far as that suggests a change.
struct Traits {
  double bits_of_weight = 0;
  double attention_share = 0;
  bool has_flash_attention = false;
  bool has_quantised_cache = false;
  int64_t batch_tokens = 0;
};

Traits traits_of(const Situation& situation) {
  const model::Catalog& catalog = situation.catalog;
  Traits traits;
  double weights = 0;
  double bits = 0;
  for (const OpWork& work : situation.recorded.ops) {
    const model::Tensor& node = work.graph.tensors[0];
    const model::Tensor* first = work.graph.source(node, 0);
    if (first && is_matrix_product(catalog, node) && is_weight(catalog, work.graph, *first))
      weights += first->elements(), bits += 8 * first->bytes();
    traits.batch_tokens = std::max(traits.batch_tokens, work.batch_tokens);
    if (!is_flash_attention_on_cache(catalog, work.graph, node)) continue;
    traits.attention_share += work.calls * work.call_ns / situation.recorded.total_ns();
    traits.has_flash_attention = true;
    traits.has_quantised_cache = work.graph.source(node, 1)->block_elements > 1;
  }
  traits.bits_of_weight = bits / std::max(weights, 1.0);
  return traits;
}

void add_for_decode(const Situation& situation, const Traits& traits, std::vector<Change>& changes) {
  constexpr int64_t kUsualSlots = 4;
  constexpr int64_t kLongestDraft = 16;
  if (traits.has_flash_attention && traits.attention_share > 0.1) {
    const TensorType* other = &tensor_type_named(traits.has_quantised_cache ? "f16" : "q8_0");
    changes.push_back({.key_type = other, .value_type = other});
  }
  if (std::optional<Change> offload = fullest_offload(situation)) changes.push_back(std::move(*offload));
  const bool fills_its_slots = situation.recorded.tokens / situation.recorded.steps >= 0.8 * situation.context.slots;
  const auto& speculation = situation.profile.requests.speculation;
  const auto drafts = speculation.find(situation.profile.number_of(situation.recorded.stage->context));
  if (drafts != speculation.end() && !drafts->second.positions.empty()) {
    const int64_t recorded = std::ssize(drafts->second.positions);
    for (int64_t tokens = 0; tokens <= std::min(recorded + recorded / 2 + 1, kLongestDraft);
         tokens += tokens < 4 ? 1 : 2) {
      if (tokens != recorded) changes.push_back({.draft_tokens = tokens});
    }
  } else if ((situation.program.is_llama_server() || situation.program.is_ollama()) && fills_its_slots) {
    changes.push_back({.slots = std::max(kUsualSlots, 2 * int64_t{situation.context.slots})});
  }
}

}  // namespace

std::optional<Change> fullest_offload(const Situation& situation) {
  const Placement& now = situation.placement;
  const bool of_experts = now.expert_layers_on_cpu() > 0;
  const int on_cpu = of_experts ? now.expert_layers_on_cpu() : now.layers_on_cpu();
  if (now.devices().empty()) return std::nullopt;
  for (int staying = 0; staying < on_cpu; ++staying) {
    Change change;
    (of_experts ? change.cpu_expert_layers : change.gpu_layers) = of_experts ? staying : now.gpu_layers_for(staying);
    const std::vector<MemoryNeed> needs =
        memory_after(situation, change, now.changed_by(change, situation.program, ""));
    if (std::ranges::all_of(needs,
                            [](const MemoryNeed& need) { return need.backend == kCpuBackend || need.fits() != false; }))
      return change;
  }
  return std::nullopt;
}

std::vector<Change> candidates_for(const Predictor& predictor) {
  std::vector<Change> changes;
  for (const Situation& situation : predictor.situations()) {
    const Workload& load = situation.recorded;
    const Traits traits = traits_of(situation);
    if (traits.bits_of_weight > 9) changes.push_back({.weights = {WeightRule::parse("q8_0")}});
    if (traits.bits_of_weight > 5.5) {
      changes.push_back({.weights = {WeightRule::parse("q4_0")}});
      // That is what llama-quantize's Q4_0 has.
      if (!load.output_weight.empty()) changes.back().weights.push_back(WeightRule::parse("output=q6_K"));
    }
    if (load.stage->phase == Phase::kDecode) {
      add_for_decode(situation, traits, changes);
    } else if (load.tokens / load.steps >= 2.0 * static_cast<double>(traits.batch_tokens)) {
      changes.push_back({.microbatch_tokens = std::max<int64_t>(2 * traits.batch_tokens, 512)});
    }
  }
  std::set<std::string> titles;
  std::erase_if(changes, [&](const Change& change) { return !titles.insert(change.title()).second; });
  return changes;
}

void keep_best(std::vector<Prediction>& predictions) {
  constexpr double kLeastGain = 0.01;
  std::map<const Change*, double> saved_ns;
  std::map<const Stage*, double> stage_ns;
  for (const Prediction& it : predictions) {
    stage_ns[it.stage] = static_cast<double>(it.stage->waited_ns());
    saved_ns[it.change] += !it.may_fit() ? -INFINITY
                           : it.rate     ? stage_ns[it.stage] * (1 - it.recorded_rate / it.rate->value)
                                         : 0;
  }
  double all_ns = 0;
  for (const auto& [stage, ns] : stage_ns) all_ns += ns;
  std::ranges::stable_sort(predictions, std::greater(), [&](const Prediction& it) { return saved_ns[it.change]; });
  const Change* best_draft = nullptr;
  std::erase_if(predictions, [&](const Prediction& it) {
    if (it.change->draft_tokens && !best_draft) best_draft = it.change;
    return saved_ns[it.change] < kLeastGain * all_ns || (it.change->draft_tokens && it.change != best_draft);
  });
}

}  // namespace opscope::analyze
