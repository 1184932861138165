#include "experiment/tensors.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

namespace opscope::experiment {
namespace {

using record::ggml::Library;

constexpr int kWeightsUsage = 1;
constexpr int kComputeUsage = 2;

struct Unpacked {
  std::mutex mutex;
  std::map<uintptr_t, std::string> by_address;
};

Unpacked& unpacked() {
  static auto* const instance = new Unpacked;
  return *instance;
}

bool is_repacked(const Library& library, const Tensor& tensor) {
  record::ggml::abi::Buffer* buffer = root_of(tensor).buffer;
  return buffer && !library.buffer_is_host(buffer) && library.in_host_memory(buffer);
}

void on_set(const record::Module* module, Tensor* tensor, const void* data, size_t offset, size_t bytes) {
  const Library* library = Library::of(module);
  if (library && is_repacked(*library, *tensor) && offset == 0 && bytes == library->tensor_bytes(tensor)) {
    const std::lock_guard lock(unpacked().mutex);
    auto& kept = unpacked().by_address;
    const uintptr_t address = record::address_of(tensor->data);
    // Whatever lay there belonged to a model that is gone.
    kept.erase(kept.lower_bound(address), kept.lower_bound(address + bytes));
    kept[address].assign(static_cast<const char*>(data), bytes);
  }
}

template <class Number>
bool copy_row(const Tensor& tensor, const char* row, float* values) {
  for (int64_t i = 0; i < tensor.shape[0]; ++i) {
    Number value{};
    std::memcpy(&value, row + static_cast<size_t>(i) * tensor.strides[0], sizeof value);
    values[i] = static_cast<float>(value);
  }
  return true;
}

// Calls `visit(i1, i2, i3)` for each row.
void for_each_row(const Tensor& tensor, auto visit) {
  for (int64_t i3 = 0; i3 < tensor.shape[3]; ++i3) {
    for (int64_t i2 = 0; i2 < tensor.shape[2]; ++i2) {
      for (int64_t i1 = 0; i1 < tensor.shape[1]; ++i1) visit(i1, i2, i3);
    }
  }
}

size_t row_offset(const Tensor& tensor, size_t i1, size_t i2, size_t i3) {
  return i1 * tensor.strides[1] + i2 * tensor.strides[2] + i3 * tensor.strides[3];
}

}  // namespace

Tensors::Tensors(const record::Module& module)
    : library(*Library::of(&module)),
      traits_(module, "ggml_get_type_traits"),
      get_(module, "ggml_backend_tensor_get") {}

std::string Tensors::name_of(const Tensor& tensor) const {
  const std::string_view name = library.tensor_name(&tensor);
  const size_t first = name.find('#');
  const size_t last = name.rfind('#');
  return std::string(first == last ? name : name.substr(first + 1, last - first - 1));
}

bool Tensors::is_in_compute_buffer(const Tensor& tensor) const {
  return root_of(tensor).buffer && library.buffer_usage(root_of(tensor).buffer) == kComputeUsage;
}

const Tensor* Tensors::weight_of(const Tensor& node) const {
  for (const Tensor* source : {node.sources[0], node.sources[1]}) {
    const Tensor* root = source ? &root_of(*source) : nullptr;
    if (!root || root->op != 0 || (root->flags & record::ggml::abi::kInputFlag)) continue;
    if (root->buffer && library.buffer_usage(root->buffer) == kWeightsUsage) return root;
    // Few programs mark their buffers, and a weight may be copied to its backend. A cache is always seen through a
    // view.
    if (is_product(node) && root == node.sources[0] && name_of(*root).find(" (") == std::string::npos) return root;
  }
  return nullptr;
}

std::string Tensors::weight_name(const Tensor& weight) const {
  if (std::string name = name_of(weight); is_given_name(name) || !weight.buffer) return name;
  const uint64_t offset = record::address_of(weight.data) - record::address_of(library.buffer_base(weight.buffer));
  return "unnamed-at-" + std::to_string(offset) + ".weight";
}

const Tensors::Traits* Tensors::traits_of(const Tensor& tensor) const {
  const Traits* traits = traits_ ? traits_(tensor.type) : nullptr;
  const bool is_known = traits && traits->name == library.type_name(tensor.type) &&
                        traits->block_bytes == library.block_bytes(tensor.type);
  return is_known && traits->to_float ? traits : nullptr;
}

bool Tensors::holds_reals(const Tensor& tensor) const { return type_of(tensor) == "f32" || traits_of(tensor); }

bool Tensors::convert_row(const Tensor& tensor, const char* row, float* values) const {
  const std::string_view type = type_of(tensor);
  if (type == "f32") return copy_row<float>(tensor, row, values);
  if (type == "i32") return copy_row<int32_t>(tensor, row, values);
  if (type == "i64") return copy_row<int64_t>(tensor, row, values);
  const Traits* traits = traits_of(tensor);
  if (!traits) return false;
  if (tensor.strides[0] == traits->block_bytes) {
    traits->to_float(row, values, tensor.shape[0]);
  } else if (traits->block_elements == 1) {
    for (int64_t i = 0; i < tensor.shape[0]; ++i)
      traits->to_float(row + static_cast<size_t>(i) * tensor.strides[0], values + i, 1);
  } else {
    return false;
  }
  return true;
}

const char* Tensors::host_bytes(const Tensor& tensor) const {
  if (!library.on_host(tensor)) return nullptr;
  if (!is_repacked(library, tensor)) return static_cast<const char*>(tensor.data);
  const std::lock_guard lock(unpacked().mutex);
  const Tensor& root = root_of(tensor);
  const auto found = unpacked().by_address.find(record::address_of(root.data));
  if (found == unpacked().by_address.end() || found->second.size() != library.tensor_bytes(&root)) return nullptr;
  return found->second.data() + (record::address_of(tensor.data) - record::address_of(root.data));
}

const char* Tensors::bytes_of(const Tensor& tensor, size_t offset, size_t count, std::vector<char>& fetched) const {
  if (library.on_host(tensor)) {
    const char* bytes = host_bytes(tensor);
    return bytes ? bytes + offset : nullptr;
  }
  if (!get_ || !library.can_be_read(tensor)) return nullptr;
  fetched.resize(count);
  get_(&tensor, fetched.data(), offset, count);
  return fetched.data();
}

std::vector<float> Tensors::values_of(const Tensor& tensor) const {
  std::vector<char> fetched;
  const char* bytes = tensor.has_no_elements() ? nullptr : bytes_of(tensor, 0, library.tensor_bytes(&tensor), fetched);
  if (!bytes) return {};
  std::vector<float> values(static_cast<size_t>(tensor.shape[0] * tensor.shape[1] * tensor.shape[2] * tensor.shape[3]));
  float* row = values.data();
  bool converted = true;
  for_each_row(tensor, [&](int64_t i1, int64_t i2, int64_t i3) {
    converted = converted && convert_row(tensor, bytes + row_offset(tensor, i1, i2, i3), row);
    row += tensor.shape[0];
  });
  return converted ? std::move(values) : std::vector<float>();
}

std::vector<float> Tensors::result_of(const Tensor& node, std::array<int64_t, 4>& shape) const {
  shape = node.shape;
  if (op_of(node) != "SET_ROWS") return values_of(node);
  const Tensor& rows = *node.sources[0];
  const Tensor& indices = *node.sources[1];
  shape = rows.shape;
  std::vector<char> fetched;
  const char* index_bytes = bytes_of(indices, 0, library.tensor_bytes(&indices), fetched);
  if (!index_bytes || rows.has_no_elements()) return {};
  std::vector<size_t> offsets;
  for_each_row(rows, [&](int64_t i1, int64_t i2, int64_t i3) {
    uint64_t index = 0;
    std::memcpy(
        &index,
        index_bytes + i1 * indices.strides[0] + row_offset(indices, i2 % indices.shape[1], i3 % indices.shape[2], 0),
        library.block_bytes(indices.type));
    offsets.push_back(row_offset(node, index, i2, i3));
  });
  const auto [first, last] = std::ranges::minmax(offsets);
  const size_t end = last + library.block_bytes(node.type) * (node.shape[0] / library.block_elements(node.type));
  const char* bytes = end <= library.tensor_bytes(&node) ? bytes_of(node, first, end - first, fetched) : nullptr;
  std::vector<float> values(offsets.size() * static_cast<size_t>(node.shape[0]));
  for (size_t i = 0; i < offsets.size(); ++i) {
    if (!bytes || !convert_row(node, bytes + offsets[i] - first, &values[i * node.shape[0]])) return {};
  }
  return values;
}

std::span<const record::Hook> repacking_hooks() {
  static constexpr std::array kHooks = {record::Hook{"ggml_backend_tensor_set", record::kWatch<on_set>}};
  return kHooks;
}

}  // namespace opscope::experiment
