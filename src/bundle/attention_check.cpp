#include "bundle/attention_check.h"

#include <algorithm>
#include <numeric>

#include "bundle/files.h"
#include "bundle/values.h"
#include "tensor/raw_values.h"

namespace opscope::bundle {

double captured_attention_error(Bundle bundle) {
  constexpr uint64_t kCheckedRows = 32;
  const Attention& shape = *bundle.attention;
  const auto values_of = [&](const std::string& id, bool at_end = false) {
    const Memory& memory = bundle.find_memory(id, "the attention");
    return tensor::from_raw(read_data(bundle, at_end && memory.expected ? memory.expected : memory.initial, memory),
                            shape.is_half);
  };
  const std::vector<float> q = values_of(shape.q);
  const std::vector<float> k = values_of(shape.k);
  const std::vector<float> v = values_of(shape.v);
  const std::vector<float> mask = shape.mask.empty() ? std::vector<float>() : values_of(shape.mask);
  const std::vector<float> output = values_of(shape.output, true);
  uint64_t keys = shape.keys;
  for (const std::string& name : shape.key_count)
    keys =
        std::clamp<uint64_t>(parse_whole(number_in(*bundle.find_values(name)[0]).value_or("")).value_or(keys), 1, keys);

  std::vector<float> expected;
  std::vector<float> captured;
  for (uint64_t row = 0; row < kCheckedRows; ++row) {
    const uint64_t head = row % shape.heads;
    const uint64_t query = row * (shape.queries - 1) / (kCheckedRows - 1);
    const auto of_query = [&](bool by_token) {
      return shape.head_size * (by_token ? query * shape.heads + head : head * shape.queries + query);
    };
    const auto of_key = [&, kv_head = head / (shape.heads / shape.kv_heads)](uint64_t key) {
      return shape.head_size * (shape.inputs_by_token ? key * shape.kv_heads + kv_head : kv_head * shape.keys + key);
    };
    const float* its_q = &q[of_query(shape.inputs_by_token)];
    std::vector<double> weights;
    for (uint64_t key = 0; key < keys; ++key) {
      weights.push_back(shape.scale * std::inner_product(its_q, its_q + shape.head_size, &k[of_key(key)], 0.0) +
                        (mask.empty() ? 0 : mask[query * shape.keys + key]));
    }
    const double largest = std::ranges::max(weights);
    if (!std::isfinite(largest)) continue;
    double total = 0;
    for (double& weight : weights) total += weight = std::exp(weight - largest);
    for (uint64_t i = 0; i < shape.head_size; ++i) {
      double sum = 0;
      for (uint64_t key = 0; key < keys; ++key) sum += weights[key] * v[of_key(key) + i];
      expected.push_back(static_cast<float>(sum / total));
      captured.push_back(output[of_query(shape.output_by_token) + i]);
    }
  }
  return tensor::relative_error(expected, captured);
}

}  // namespace opscope::bundle
