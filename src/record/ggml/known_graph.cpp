#include "record/ggml/known_graph.h"

#include <algorithm>
#include <utility>

#include "record/ggml/hooks.h"
#include "record/ggml/weight_names.h"

namespace opscope::record::ggml {
namespace {

namespace field = capture::field;

constexpr size_t kMaxNameBytes = 256;

uint64_t hash_structure(const Library& library, const abi::Tensor& tensor) {
  const uint64_t links = hash_words(tensor.sources.data(), tensor.sources.size()) + address_of(tensor.view_source);
  const uint64_t kind =
      address_of(library.op_description(&tensor)) + static_cast<uint64_t>(tensor.type) * 0x10001000100;
  const std::string_view name(tensor.name.data(), strnlen(tensor.name.data(), tensor.name.size()));
  return mix(mix(links, kind), mix(hash_text(name), address_of(tensor.buffer)));
}

capture::TensorValues read_values(const Library& library, const abi::Tensor& tensor, bool is_node) {
  capture::TensorValues values{};
  std::memcpy(&values[field::kShape], tensor.shape.data(), sizeof tensor.shape);
  std::memcpy(&values[field::kStrides], tensor.strides.data(), sizeof tensor.strides);
  std::memcpy(&values[field::kParameters], tensor.parameters.data(), sizeof tensor.parameters);
  values[field::kViewOffset] = tensor.view_offset;
  values[field::kAddress] = address_of(tensor.data);
  values[field::kFlags] = (tensor.flags & abi::kInputFlag ? capture::tensor_flag::kInput : 0) |
                          (tensor.flags & abi::kOutputFlag ? capture::tensor_flag::kOutput : 0) |
                          (is_node && library.is_skipped(tensor) ? capture::tensor_flag::kSkipped : 0);
  return values;
}

capture::GraphTensor describe(const Library& library, const TensorIndex& index, int32_t position, bool is_node) {
  const KnownTensor& known = index.tensors()[static_cast<size_t>(position)];
  const abi::Tensor& tensor = *known.live;
  const char* remembered = is_node ? nullptr : remembered_name_of(tensor);
  const char* name = remembered ? remembered : library.tensor_name(&tensor);
  capture::GraphTensor record;
  record.name = {name, strnlen(name, kMaxNameBytes)};
  record.op = library.op_name(tensor.op);
  record.op_id = tensor.op;
  if (const std::string_view description = library.op_description(&tensor); description != record.op) {
    record.sub_op = description;
  }
  record.type = library.type_name(tensor.type);
  record.block_elements = static_cast<uint32_t>(library.block_elements(tensor.type));
  record.block_bytes = static_cast<uint32_t>(library.block_bytes(tensor.type));
  record.buffer = address_of(tensor.buffer);
  record.values = known.values;
  if (!is_node) return record;
  const auto reference = [&](const abi::Tensor* other) { return other ? index.position_of(other) - position : 0; };
  record.view_source = reference(tensor.view_source);
  for (const abi::Tensor* source : tensor.sources) record.sources.push(reference(source));
  while (record.sources.size > 0 && record.sources.items[record.sources.size - 1] == 0) --record.sources.size;
  return record;
}

bool write_buffers(Lane& lane, const Library& library, uint32_t id, std::span<const KnownTensor> tensors) {
  capture::List<abi::Buffer*, 64> seen;
  for (const KnownTensor& known : tensors) {
    abi::Buffer* buffer = known.live->buffer;
    if (!buffer || std::find(seen.begin(), seen.end(), buffer) != seen.end()) continue;
    seen.push(buffer);
    watch_buffer(library, buffer);
    const capture::GraphBuffer record{id,
                                      address_of(buffer),
                                      library.buffer_name(buffer),
                                      address_of(library.buffer_base(buffer)),
                                      library.buffer_bytes(buffer),
                                      static_cast<uint32_t>(library.buffer_usage(buffer)),
                                      library.in_host_memory(buffer)};
    if (!lane.events.add(record)) return false;
  }
  return true;
}

}  // namespace

TensorIndex::TensorIndex(std::span<uint32_t> table, std::span<KnownTensor> storage) : table_(table), storage_(storage) {
  std::ranges::fill(table_, 0);
}

uint32_t& TensorIndex::slot_for(const abi::Tensor* tensor) const {
  for (size_t at = mix(address_of(tensor), 0);; ++at) {
    uint32_t& slot = table_[at & (table_.size() - 1)];
    if (slot == 0 || storage_[slot - 1].live == tensor) return slot;
  }
}

bool TensorIndex::add(const abi::Tensor* tensor) {
  uint32_t& slot = slot_for(tensor);
  if (slot != 0) return true;
  if (size_ == storage_.size()) return false;
  storage_[size_].live = tensor;
  slot = static_cast<uint32_t>(++size_);
  return true;
}

bool index_graph(const abi::Graph& graph, TensorIndex& index) {
  const std::span nodes(graph.nodes, static_cast<size_t>(graph.node_count));
  for (const abi::Tensor* node : nodes) {
    if (!index.add(node)) return false;
  }
  // A node's place must be its index, which a graph that lists one node twice would upset.
  if (index.tensors().size() != nodes.size()) return false;
  for (const abi::Tensor* node : nodes) {
    for (const abi::Tensor* source : node->sources) {
      if (source && !index.add(source)) return false;
    }
    if (node->view_source && !index.add(node->view_source)) return false;
  }
  return true;
}

bool write_definition(Lane& lane, const Library& library, uint32_t id, size_t nodes, const TensorIndex& index) {
  const std::span<KnownTensor> tensors = index.tensors();
  const capture::GraphDefinition header{id, static_cast<uint32_t>(nodes), static_cast<uint32_t>(tensors.size()),
                                        Clock::now()};
  if (!lane.events.add(header) || !write_buffers(lane, library, id, tensors)) return false;
  for (size_t i = 0; i < tensors.size(); ++i) {
    tensors[i].structure_hash = hash_structure(library, *tensors[i].live);
    tensors[i].values = read_values(library, *tensors[i].live, i < nodes);
    capture::GraphTensor record = describe(library, index, static_cast<int32_t>(i), i < nodes);
    record.graph = id;
    if (!lane.events.add(record)) return false;
  }
  return true;
}

// Nodes come first: only once their links are known to be unchanged is it safe to read the other tensors.
std::optional<size_t> count_changes(const Library& library, std::span<const KnownTensor> tensors, size_t nodes) {
  size_t changes = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (hash_structure(library, *tensors[i].live) != tensors[i].structure_hash) return std::nullopt;
    const capture::TensorValues values = read_values(library, *tensors[i].live, i < nodes);
    for (size_t f = 0; f < field::kCount; ++f) changes += values[f] != tensors[i].values[f] ? 1 : 0;
  }
  return changes;
}

bool write_variant(Lane& lane, const Library& library, capture::GraphVariant variant,
                   std::span<const KnownTensor> tensors, size_t nodes) {
  bool whole = lane.events.add(variant);
  capture::GraphPatches patches{variant.graph, {}};
  size_t previous = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const capture::TensorValues values = read_values(library, *tensors[i].live, i < nodes);
    for (size_t f = 0; f < field::kCount; ++f) {
      if (values[f] == tensors[i].values[f]) continue;
      const size_t place = i * field::kCount + f;
      patches.pairs.push(static_cast<int64_t>(place - std::exchange(previous, place)));
      patches.pairs.push(static_cast<int64_t>(values[f] - tensors[i].values[f]));
      if (!patches.pairs.full()) continue;
      whole = lane.events.add(patches) && whole;
      patches.pairs.size = 0;
    }
  }
  return (patches.pairs.size == 0 || lane.events.add(patches)) && whole;
}

}  // namespace opscope::record::ggml
