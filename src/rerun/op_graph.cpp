#include "rerun/op_graph.h"

#include <fmt/format.h>

#include <bit>
#include <chrono>
#include <cstring>

#include "os/machine.h"
#include "tensor/half.h"

namespace opscope::rerun {
namespace {

using model::kNone;

constexpr double kMostCopiedBytes = 2e9;
// Builds could not take turns with longer ones. An op that needs more to go cold is bound by its arithmetic.
constexpr double kLongestGraphNs = 100e6;
constexpr size_t kMostNodes = 4096;
constexpr uint32_t kMostViewsInARow = 8;

// From its first byte to its last.
double extent_bytes_of(const model::Tensor& tensor) {
  double bytes = tensor.bytes_of(static_cast<double>(tensor.shape[0]));
  for (size_t axis = tensor.block_elements > 1 ? 1 : 0; axis < 4; ++axis)
    bytes += static_cast<double>(tensor.shape[axis] - 1) * static_cast<double>(tensor.strides[axis]);
  return bytes;
}

// The slot through which an op is given the tensor that it writes into.
std::optional<size_t> slot_of_target(const std::string& op) {
  return op == "CPY" ? std::optional<size_t>(1) : op == "SET_ROWS" ? std::optional<size_t>(2) : std::nullopt;
}

template <class Element>
std::vector<float> as_floats(const std::vector<uint8_t>& bytes, const auto& convert) {
  std::vector<float> values(bytes.size() / sizeof(Element));
  for (size_t i = 0; i < values.size(); ++i) {
    Element element{};
    std::memcpy(&element, &bytes[i * sizeof element], sizeof element);
    values[i] = static_cast<float>(convert(element));
  }
  return values;
}

}  // namespace

OpGraph::OpGraph(const GgmlBuild& ggml, const OpToRun& op, int64_t shortest_ns,
                 std::optional<std::string> matrix_buffer)
    : ggml_(ggml),
      catalog_(op.catalog),
      group_(op.group),
      recorded_(catalog_.graphs[group_.graph]),
      live_key_share_(op.live_key_share),
      matrix_buffer_(std::move(matrix_buffer)) {
  count_calls(op, static_cast<double>(shortest_ns));
  const size_t most_tensors = calls_ * group_.nodes.size() * (model::Tensor().sources.size() + kMostViewsInARow);
  context_ = ggml_.new_context(most_tensors * ggml_.call<size_t>("ggml_tensor_overhead") +
                               ggml_.call<size_t>("ggml_graph_overhead_custom", most_tensors, false));
  owned_.emplace_back(context_, [&ggml](void* it) { ggml.call("ggml_free", it); });
  graph_ = ggml_.call<abi::Graph*>("ggml_new_graph_custom", context_, most_tensors, false);
  for (size_t call = 0; call < calls_; ++call) add_call(call % copies_);
  allocate();
  for (const auto& [index, node] : nodes_) {
    if (!ggml_.call<bool>("ggml_backend_supports_op", ggml_.backend(), node)) throw LacksKernel(op.backend);
  }
  fill();
}

void OpGraph::count_calls(const OpToRun& op, double shortest_ns) {
  double stored_bytes = 0;
  double all_bytes = 0;
  for (const uint32_t index : group_.nodes) {
    const model::Tensor& node = recorded_.tensors[index];
    all_bytes += extent_bytes_of(node);
    for (size_t slot = 0; slot < node.sources.size(); ++slot) {
      const model::Tensor* source = recorded_.source(node, slot);
      if (!source || slot == slot_of_target(catalog_.strings[node.op_class])) continue;
      all_bytes += extent_bytes_of(*source);
      stored_bytes += is_stored(catalog_, recorded_, *source) ? extent_bytes_of(*source) : 0;
    }
  }
  const auto room_bytes = static_cast<double>(os::free_memory_bytes()) / 4;
  if (all_bytes > room_bytes)
    throw base::system_failure("its tensors take " + table::format_bytes(all_bytes) +
                               ", which is over a quarter of the free memory");
  // Of a mixture of experts or a cache, a call reads only a part.
  const double read_bytes = std::clamp(op.read_bytes.value_or(stored_bytes), 1.0, stored_bytes + 1);
  const auto most_calls = static_cast<double>(std::max<size_t>(kMostNodes / group_.nodes.size(), 1));
  const double copies =
      stored_bytes == 0
          ? 1
          : std::min({std::ceil(op.cold_bytes / read_bytes), std::min(kMostCopiedBytes, room_bytes) / stored_bytes,
                      std::max(kLongestGraphNs / op.expected_ns, 2.0), most_calls});
  copies_ = static_cast<size_t>(std::max(copies, 1.0));
  const double rounds = std::min(shortest_ns / op.expected_ns, most_calls) / static_cast<double>(copies_);
  calls_ = copies_ * static_cast<size_t>(std::max(rounds, 1.0));
}

abi::Tensor* OpGraph::new_like(const model::Tensor& recorded) const {
  const int32_t type = ggml_.number_of_type(catalog_.strings[recorded.type]);
  if (ggml_.call<size_t>("ggml_type_size", type) != recorded.block_bytes ||
      ggml_.call<int64_t>("ggml_blck_size", type) != recorded.block_elements)
    throw base::system_failure("its type " + catalog_.strings[recorded.type] +
                               " is laid out otherwise than the capture's");
  auto* tensor = ggml_.call<abi::Tensor*>("ggml_new_tensor", context_, type, 4, recorded.shape.data());
  std::ranges::copy(recorded.strides, tensor->strides.begin());
  return tensor;
}

abi::Tensor* OpGraph::node_like(const model::Tensor& recorded) const {
  abi::Tensor* node = new_like(recorded);
  node->op = ggml_.number_of_op(catalog_.strings[recorded.op_class]);
  node->parameters = recorded.parameters;
  if (ggml_.call<const char*>("ggml_op_desc", node) != catalog_.strings[recorded.op])
    throw base::system_failure("its ggml gives " + catalog_.strings[recorded.op] +
                               " another number than the capture's did");
  return node;
}

OpGraph::Storage& OpGraph::storage_for(uint32_t index, size_t copy) {
  const auto [entry, is_new] = storages_.try_emplace({index, copy});
  Storage& storage = entry->second;
  if (!is_new) return storage;
  const model::BufferId buffer = recorded_.root(recorded_.tensors[index]).buffer;
  storage.is_weight = buffer != kNone && catalog_.buffers[buffer].usage == model::BufferUsage::kWeights;
  const std::string name = storage.is_weight ? catalog_.strings[catalog_.buffers[buffer].name] : "";
  const bool is_matrix = storage.is_weight && std::ranges::any_of(group_.nodes, [&](uint32_t node) {
                           return analyze::is_matrix_product(catalog_, recorded_.tensors[node]) &&
                                  recorded_.tensors[node].sources[0] == index;
                         });
  storage.buffer_type = ggml_.buffer_type(is_matrix ? matrix_buffer_.value_or(name) : name);
  if (analyze::is_repacking_buffer(name) &&
      ggml_.call<const char*>("ggml_backend_buft_name", storage.buffer_type) != name)
    lacks_repacking_ = true;
  return storage;
}

// A backend fuses ops only if it finds the same views between them.
abi::Tensor* OpGraph::view_of_result(uint32_t index) {
  std::vector<uint32_t> chain;
  for (; !nodes_.contains(index); index = recorded_.tensors[index].sources[0]) {
    if (chain.size() == kMostViewsInARow) throw base::usage_error("it has too many views in a row");
    chain.push_back(index);
  }
  abi::Tensor* viewed = nodes_[index];
  for (; !chain.empty(); chain.pop_back()) {
    const model::Tensor& recorded = recorded_.tensors[chain.back()];
    abi::Tensor* view = views_.emplace_back(nodes_[chain.back()] = node_like(recorded));
    view->sources[0] = viewed;
    view->view_source = viewed->view_source ? viewed->view_source : viewed;
    view->view_offset = static_cast<size_t>(recorded.view_offset);
    const auto whole_bytes = ggml_.call<size_t>("ggml_nbytes", view->view_source);
    if (view->view_offset > whole_bytes || ggml_.call<size_t>("ggml_nbytes", view) > whole_bytes - view->view_offset)
      throw base::usage_error("it has a view that reaches beyond its tensor");
    viewed = view;
  }
  return viewed;
}

abi::Tensor* OpGraph::source_for(const model::Tensor& node, size_t slot, size_t copy) {
  const uint32_t index = node.sources[slot];
  if (nodes_.contains(recorded_.producer_of(index))) return view_of_result(index);
  Storage& storage = storage_for(index, is_stored(catalog_, recorded_, recorded_.tensors[index]) ? copy : 0);
  if (storage.tensors.empty()) {
    storage.tensors = {new_like(recorded_.tensors[index])};
    storage.input.emplace(Input{catalog_, recorded_, node, slot, live_key_share_});
  }
  return storage.tensors[0];
}

void OpGraph::add_call(size_t copy) {
  nodes_.clear();
  for (const uint32_t index : group_.nodes) {
    const model::Tensor& recorded = recorded_.tensors[index];
    if (recorded.is_view) continue;
    abi::Tensor* node = node_like(recorded);
    const std::optional<size_t> target_slot = slot_of_target(catalog_.strings[recorded.op_class]);
    std::vector<abi::Tensor*>& results = storage_for(index, 0).tensors;
    results.push_back(target_slot ? (views_.emplace_back(node)->view_source = new_like(recorded)) : node);
    for (size_t slot = 0; slot < recorded.sources.size(); ++slot) {
      if (recorded.sources[slot] != kNone)
        node->sources[slot] = slot == target_slot ? results.back() : source_for(recorded, slot, copy);
    }
    ggml_.call("ggml_build_forward_expand", graph_, nodes_[index] = node);
  }
  if (nodes_.empty()) throw base::usage_error("it computes nothing");
}

void OpGraph::allocate() {
  constexpr int kUsageOfWeights = 1;
  std::map<std::pair<void*, bool>, std::vector<Storage*>> of_buffer;
  for (auto& [key, storage] : storages_) of_buffer[{storage.buffer_type, storage.is_weight}].push_back(&storage);
  for (const auto& [kind, storages] : of_buffer) {
    const auto alignment = ggml_.call<size_t>("ggml_backend_buft_get_alignment", kind.first);
    std::vector<size_t> offsets = {0};
    for (const Storage* storage : storages) {
      const auto bytes = ggml_.call<size_t>("ggml_backend_buft_get_alloc_size", kind.first, storage->tensors[0]);
      offsets.push_back(offsets.back() + (bytes + alignment - 1) / alignment * alignment);
    }
    auto* buffer = ggml_.call<abi::Buffer*>("ggml_backend_buft_alloc_buffer", kind.first, offsets.back() + alignment);
    if (!buffer)
      throw base::system_failure("the device has no room for " +
                                 table::format_bytes(static_cast<double>(offsets.back())));
    owned_.emplace_back(buffer, [&ggml = ggml_](void* it) { ggml.call("ggml_backend_buffer_free", it); });
    kind.second ? ggml_.call("ggml_backend_buffer_set_usage", buffer, kUsageOfWeights)
                : ggml_.call("ggml_backend_buffer_clear", buffer, uint8_t{0});
    auto* start = ggml_.call<char*>("ggml_backend_buffer_get_base", buffer);
    for (size_t i = 0; i < storages.size(); ++i) {
      for (abi::Tensor* tensor : storages[i]->tensors)
        ggml_.call<int>("ggml_backend_tensor_alloc", buffer, tensor, start + offsets[i]);
    }
  }
  for (abi::Tensor* view : views_) ggml_.call<int>("ggml_backend_view_init", view);
}

void OpGraph::fill() {
  std::vector<uint8_t> data;
  for (const auto& [key, storage] : storages_) {
    if (!storage.input) continue;
    if (key.second == 0) data = make_up_data(ggml_, *storage.input, *storage.tensors[0], key.first);
    ggml_.call("ggml_backend_tensor_set", storage.tensors[0], data.data(), size_t{0}, data.size());
  }
}

double OpGraph::compute_ns() const {
  const auto start = std::chrono::steady_clock::now();
  if (const int status = ggml_.call<int>("ggml_backend_graph_compute", ggml_.backend(), graph_); status != 0)
    throw base::system_failure(fmt::format("its graph failed with status {}", status));
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() /
         static_cast<double>(calls_);
}

std::vector<float> OpGraph::result() const {
  const abi::Tensor* last = nodes_.rbegin()->second;
  std::vector<uint8_t> bytes(ggml_.call<size_t>("ggml_nbytes", last));
  ggml_.call("ggml_backend_tensor_get", last, bytes.data(), size_t{0}, bytes.size());
  const std::string_view type = ggml_.call<const char*>("ggml_type_name", last->type);
  if (type == "f32") return as_floats<float>(bytes, std::identity());
  if (type == "f16") return as_floats<uint16_t>(bytes, tensor::half_to_float);
  if (type == "bf16") return as_floats<uint16_t>(bytes, [](uint32_t bits) { return std::bit_cast<float>(bits << 16); });
  return type == "i32" ? as_floats<int32_t>(bytes, std::identity()) : as_floats<int8_t>(bytes, std::identity());
}

}  // namespace opscope::rerun
