#include "experiment/numerics.h"

#include <algorithm>
#include <cmath>

#include "record/core/session.h"

namespace opscope::experiment {
namespace {

using capture::ValueSummary;

// `is_masked` only says that -Inf is its one kind of value that is not finite.
ValueSummary summarise(std::span<const float> values, const std::array<int64_t, 4>& shape) {
  ValueSummary summary{shape, INFINITY, -INFINITY};
  double squares = 0;
  uint64_t negative_infinities = 0;
  for (const float value : values) {
    if (std::isfinite(value)) {
      summary.least = std::min(summary.least, value);
      summary.most = std::max(summary.most, value);
      squares += static_cast<double>(value) * value;
    } else {
      ++(std::isnan(value) ? summary.nans : summary.infinities);
      negative_infinities += value < 0 ? 1 : 0;
    }
  }
  const auto finite = static_cast<double>(values.size() - summary.nans - summary.infinities);
  summary.root_mean_square = finite > 0 ? static_cast<float>(std::sqrt(squares / finite)) : 0;
  summary.is_masked = summary.nans == 0 && summary.infinities > 0 && negative_infinities == summary.infinities;
  return summary;
}

void sketch(std::span<const float> values, capture::NodeValues& record) {
  std::array<double, capture::kSketchSums> sums{};
  for (size_t i = 0; i < values.size(); ++i) {
    const uint64_t hash = record::mix(record::mix(i, 1), 2);
    if (std::isfinite(values[i])) sums[(hash >> 1) % sums.size()] += hash & 1 ? values[i] : -values[i];
  }
  for (const double sum : sums) record.sketch.push(static_cast<float>(sum));
}

// A copy's destination is among its sources, but is no input.
std::vector<const Tensor*> inputs_of(const Node& node) {
  const std::string_view op = node.tensors.op_of(node.tensor);
  std::vector<const Tensor*> inputs;
  for (const Tensor* source : std::span(node.tensor.sources).first(op == "CPY" || op == "SET_ROWS" ? 1 : 10)) {
    if (source && node.tensors.holds_reals(*source)) inputs.push_back(source);
  }
  return inputs;
}

bool overwrites(const Node& node, const Tensor& source) {
  const auto end_of = [&](const Tensor& it) {
    return record::address_of(it.data) + node.tensors.library.tensor_bytes(&it);
  };
  return root_of(source).buffer == root_of(node.tensor).buffer &&
         record::address_of(source.data) < end_of(node.tensor) && record::address_of(node.tensor.data) < end_of(source);
}

}  // namespace

ValueSummary Numerics::measure_source(const Node& node, const Tensor* source) {
  if (!sources_.contains(source)) sources_[source] = summarise(node.tensors.values_of(*source), source->shape);
  return sources_[source];
}

void Numerics::before(const Node& node) {
  graph_ = &graphs_[&node.taken.split.lane];
  if (graph_->graph != node.graph) *graph_ = {node.graph, {}, {}};
  sources_.clear();
  for (const Tensor* source : inputs_of(node)) {
    if ((!has_faulted_ || root_of(*source).op == 0) && overwrites(node, *source)) measure_source(node, source);
  }
}

uint32_t Numerics::define_subject(const Node& node, uint64_t identity) {
  const Tensors& tensors = node.tensors;
  const std::string name = tensors.name_of(node.tensor);
  const Tensor* weight = tensors.weight_of(node.tensor);
  const std::string weight_name = weight ? tensors.weight_name(*weight) : "";
  const std::string_view type = tensors.type_of(node.tensor);
  const uint64_t key =
      record::mix(identity, record::hash_text(name + weight_name + std::string(node.taken.backend) + type.data()));
  Subject& subject = subjects_.try_emplace(key, Subject{static_cast<uint32_t>(subjects_.size())}).first->second;
  record::Lane& lane = node.taken.split.lane;
  const uint64_t place = record::mix(record::address_of(&lane) + record::fork_generation(), lane.segment);
  if (subject.defined_in == place) return subject.number;
  if (lane.events.add(capture::ValueSubject{subject.number, identity, name, tensors.op_of(node.tensor), weight_name,
                                            node.taken.backend, type, tensors.is_product(node.tensor)}))
    subject.defined_in = place;
  return subject.number;
}

// -Inf is intended if the op was told to write it, or if it comes from an input of the graph that is no weight.
bool Numerics::passes_on_a_mask(const Node& node, const ValueSummary& result) {
  const std::string_view op = node.tensors.op_of(node.tensor);
  // Samplers make their masks as the logarithm of ones and zeros.
  if (op == "DIAG_MASK_INF" || (op == "LOG" && result.least == 0 && result.most == 0)) return true;
  if ((op == "FILL" || op == "SCALE") && std::ranges::count(node.tensor.parameters, std::bit_cast<int32_t>(-INFINITY)))
    return true;
  return std::ranges::any_of(inputs_of(node), [&](const Tensor* source) {
    const Tensor& root = root_of(*source);
    return graph_->masks.contains(&root) ||
           (root.op == 0 && &root != node.tensors.weight_of(node.tensor) && measure_source(node, source).is_masked);
  });
}

void Numerics::log_inputs(const Node& node) {
  const Tensor* weight = node.tensors.weight_of(node.tensor);
  for (const Tensor* source : inputs_of(node)) {
    const Tensor& root = root_of(*source);
    ValueSummary values = measure_source(node, source);
    values.is_masked = values.is_masked && &root != weight;
    const bool is_measured = values.least <= values.most || values.nans + values.infinities > 0;
    node.log(capture::FaultInput{&root == weight ? node.tensors.weight_name(root) : node.tensors.name_of(*source),
                                 node.tensors.type_of(*source), &root == weight, is_measured, values});
  }
}

void Numerics::after(const Node& node) {
  const Tensors& tensors = node.tensors;
  const uint64_t identity = graph_->identities.of(node);
  if (!tensors.holds_reals(node.tensor)) return;
  std::array<int64_t, 4> shape{};
  const std::vector<float> values = tensors.result_of(node.tensor, shape);
  if (values.empty()) {
    if (shape[1] > 0) record::note("numerics-unread", "Some results could not be read back, and are not listed.");
    return;
  }
  capture::NodeValues record{define_subject(node, identity), node.graph, summarise(values, shape), 0, {}};
  if (node.graph <= capture::kSketchedGraphs) sketch(values, record);
  if (const Tensor* weight = tensors.is_product(node.tensor) ? tensors.weight_of(node.tensor) : nullptr) {
    const ValueSummary input = measure_source(node, node.tensor.sources[weight == &root_of(*node.tensor.sources[0])]);
    record.largest_activation = std::max({0.0F, -input.least, input.most});
  }
  ValueSummary& result = record.values;
  result.is_masked = result.is_masked && passes_on_a_mask(node, result);
  if (result.is_masked) graph_->masks.insert(&root_of(node.tensor));
  node.log(record);
  if (result.nans + result.infinities > 0 && !result.is_masked && !std::exchange(has_faulted_, true)) log_inputs(node);
}

}  // namespace opscope::experiment
