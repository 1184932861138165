#include "rerun/inputs.h"

#include <cstring>
#include <numeric>
#include <random>

#include "base/text.h"
#include "tensor/half.h"

namespace opscope::rerun {
namespace {

using Data = std::vector<uint8_t>;

// `value_at` is given the column and the row, counted over all three outer axes.
template <class Element>
void fill_elements(const abi::Tensor& tensor, Data& data, const auto& value_at) {
  const auto& [columns, rows, planes, batches] = tensor.shape;
  for (int64_t row = 0; row < rows * planes * batches; ++row) {
    const size_t start = static_cast<size_t>(row % rows) * tensor.strides[1] +
                         static_cast<size_t>(row / rows % planes) * tensor.strides[2] +
                         static_cast<size_t>(row / rows / planes) * tensor.strides[3];
    for (int64_t column = 0; column < columns; ++column) {
      const auto value = static_cast<Element>(value_at(column, row));
      std::memcpy(
          &data.at(start + static_cast<size_t>(column) * tensor.strides[0] + sizeof value - 1) + 1 - sizeof value,
          &value, sizeof value);
    }
  }
}

void fill_indices(const Input& input, const abi::Tensor& tensor, bool is_wide, std::mt19937_64& random, Data& data) {
  const std::string& op = input.catalog.strings[input.reader.op_class];
  const auto extent = [&](size_t slot, size_t axis) {
    const model::Tensor* source = input.graph.source(input.reader, slot);
    return source ? source->shape[axis] : 1;
  };
  const bool picks_experts = (op == "MUL_MAT_ID" || op == "ADD_ID") && input.slot == 2;
  const int64_t limit = picks_experts                               ? (op == "ADD_ID" ? extent(1, 1) : extent(0, 2))
                        : op == "GET_ROWS" && input.slot == 1       ? extent(0, 1)
                        : op == "SET_ROWS" && input.slot == 1       ? input.reader.shape[1]
                        : op == "FLASH_ATTN_EXT" && input.slot == 5 ? extent(1, 1)
                        : op == "ROPE" && input.slot == 1           ? INT32_MAX
                                                                    : 0;
  if (limit == 0) throw base::usage_error("bench does not know how to make up its integer inputs");
  std::vector<int64_t> experts(picks_experts ? static_cast<size_t>(limit) : 0);
  std::iota(experts.begin(), experts.end(), 0);
  const auto index_at = [&](int64_t column, int64_t row) {
    if (op == "GET_ROWS") return static_cast<int64_t>(random() % static_cast<uint64_t>(limit));
    if (!picks_experts) return (row * tensor.shape[0] + column) % limit;
    // A token chooses no expert twice.
    if (column == 0) std::ranges::shuffle(experts, random);
    return experts[static_cast<size_t>(column % limit)];
  };
  is_wide ? fill_elements<int64_t>(tensor, data, index_at) : fill_elements<int32_t>(tensor, data, index_at);
}

void fill_mask(const Input& input, const abi::Tensor& tensor, bool is_half, Data& data) {
  const int64_t live_keys =
      std::max<int64_t>(std::llround(input.live_key_share * static_cast<double>(tensor.shape[0])), 1);
  const auto bias_at = [&](int64_t column, int64_t /*row*/) { return column < live_keys ? 0.0F : -INFINITY; };
  if (!is_half) return fill_elements<float>(tensor, data, bias_at);
  fill_elements<uint16_t>(tensor, data,
                          [&](int64_t column, int64_t row) { return tensor::float_to_half(bias_at(column, row)); });
}

// Quantising is slow, so it is done for a pool of values, and the tensor is put together from runs of the pool's
// blocks.
void fill_values(const GgmlBuild& ggml, const abi::Tensor& tensor, float middle, float spread, std::mt19937_64& random,
                 Data& data) {
  constexpr int64_t kColumns = 1024;
  constexpr int64_t kRows = 128;
  constexpr size_t kBlocksInRun = 251;
  std::vector<float> values(kColumns * kRows);
  std::uniform_real_distribution<float> uniform(middle - spread, middle + spread);
  std::ranges::generate(values, [&] { return uniform(random); });
  const std::vector<float> importance(kColumns, 1);
  Data pool(values.size() * sizeof(float));
  pool.resize(
      ggml.call<size_t>("ggml_quantize_chunk", tensor.type, values.data(), pool.data(), int64_t{0}, kRows, kColumns,
                        ggml.call<bool>("ggml_quantize_requires_imatrix", tensor.type) ? importance.data() : nullptr));
  const auto block_bytes = ggml.call<size_t>("ggml_type_size", tensor.type);
  const size_t starts = pool.size() / block_bytes - kBlocksInRun;
  for (size_t at = 0; at < data.size(); at += kBlocksInRun * block_bytes)
    std::memcpy(&data[at], &pool[random() % starts * block_bytes],
                std::min(kBlocksInRun * block_bytes, data.size() - at));
}

}  // namespace

Data make_up_data(const GgmlBuild& ggml, const Input& input, const abi::Tensor& tensor, uint64_t seed) {
  const std::string& op = input.catalog.strings[input.reader.op_class];
  const std::string_view type = ggml.call<const char*>("ggml_type_name", tensor.type);
  std::mt19937_64 random(seed);
  Data data(ggml.call<size_t>("ggml_nbytes", &tensor));
  if (base::is_among(type, {"i32", "i64"})) {
    fill_indices(input, tensor, type == "i64", random, data);
  } else if ((op == "FLASH_ATTN_EXT" && input.slot == 3) || (op == "SOFT_MAX" && input.slot == 1)) {
    fill_mask(input, tensor, type != "f32", data);
  } else if ((op == "DIV" && input.slot == 1) || (op == "ROPE" && input.slot == 2) || op == "SQRT" || op == "LOG") {
    fill_values(ggml, tensor, 1, 0.5, random, data);
  } else {
    fill_values(ggml, tensor, 0, 1, random, data);
  }
  return data;
}

}  // namespace opscope::rerun
