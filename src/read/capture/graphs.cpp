#include "read/capture/graphs.h"

#include <algorithm>
#include <unordered_set>

#include "read/capture/buffers.h"

namespace opscope::read {
namespace {

using namespace capture;
using model::kNone;

// Far above any real tensor, and low enough that a damaged one cannot overflow a product.
constexpr uint64_t kMaxExtent = uint64_t{1} << 40;

template <class... Values>
void append_bytes(std::string& text, const Values&... values) {
  (text.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
}

// Where a tensor lies changes with every token in some versions, and has no bearing on what it costs.
bool is_placement(const model::Tensor& tensor, size_t index) {
  const bool is_parameter = index >= field::kParameters && index < field::kViewOffset;
  return index == field::kAddress || index == field::kViewOffset || (is_parameter && tensor.is_view);
}

void set_value(model::Tensor& tensor, size_t index, uint64_t value, uint64_t base_address) {
  if (index < field::kStrides) {
    tensor.shape[index] = static_cast<int64_t>(std::min(value, kMaxExtent));
  } else if (index < field::kParameters) {
    tensor.strides[index - field::kStrides] = static_cast<int64_t>(value);
  } else if (index < field::kViewOffset) {
    tensor.parameters[2 * (index - field::kParameters)] = static_cast<int32_t>(value);
    tensor.parameters[2 * (index - field::kParameters) + 1] = static_cast<int32_t>(value >> 32);
  } else if (index == field::kViewOffset) {
    tensor.view_offset = static_cast<int64_t>(value);
  } else if (index == field::kAddress) {
    tensor.buffer_offset = tensor.buffer == kNone ? 0 : static_cast<int64_t>(value - base_address);
  } else {
    tensor.is_input = value & tensor_flag::kInput;
    tensor.is_output = value & tensor_flag::kOutput;
    tensor.skipped = value & tensor_flag::kSkipped;
  }
}

bool same_values(const model::Tensor& a, const model::Tensor& b) {
  return a.shape == b.shape && a.strides == b.strides && a.buffer == b.buffer && a.skipped == b.skipped &&
         (a.is_view || a.parameters == b.parameters);
}

// Ollama's own engine gives its KV cache no name, so that it would pass for a weight. Only a cache has rows set in it.
void name_caches(model::Graph& graph, model::Strings& strings) {
  for (uint32_t index = 0; index < graph.node_count; ++index) {
    const uint32_t target = graph.tensors[index].view_source;
    if (target == kNone || target < graph.node_count || strings[graph.tensors[index].op] != "SET_ROWS") continue;
    model::StringId& name = graph.tensors[target].name;
    if (strings[name].empty() || strings[name].starts_with("leaf_")) name = strings.intern("cache_unnamed");
  }
}

struct Definition {
  GraphDefinition header;
  model::Graph graph;
  std::vector<TensorValues> values;
  std::vector<uint64_t> base_addresses;
  std::map<uint64_t, std::pair<uint32_t, uint64_t>> buffers;  // by handle: the trace's index, and the base address
  std::unordered_map<std::string, uint32_t> variants;         // by the patches that matter
  bool whole = false;
};

// One lane writes a definition or a variant in one go, and only then uses it or bases another on it.
class DefinitionReader {
 public:
  DefinitionReader(const RecordedProcess& process, model::Trace& trace, GraphStore& store)
      : clock_(process.clock), trace_(trace), store_(store), buffers_(process, trace) {}

  void operator()(const GraphDefinition& header) {
    if (header.nodes <= header.tensors) (definitions_[header.graph] = {}).header = header;
  }

  void operator()(const GraphBuffer& buffer) {
    if (Definition* definition = find(buffer.graph)) {
      const uint32_t index = buffers_.resolve(buffer, clock_.ns(definition->header.time));
      definition->buffers[buffer.buffer] = {index, buffer.base_address};
    }
  }

  void operator()(const GraphTensor& record) {
    Definition* definition = find(record.graph);
    if (!definition || definition->whole) return;
    add_tensor(*definition, record);
    if (definition->graph.tensors.size() != definition->header.tensors) return;
    definition->graph.node_count = definition->header.nodes;
    definition->whole = true;
    name_caches(definition->graph, trace_.strings);
    ids[record.graph] = store_.intern(definition->graph);
    // Only bases of variants are needed again, and a long capture has a great many that are not.
    if (!bases.contains(record.graph)) definitions_.erase(record.graph);
  }

  GraphIds ids;
  std::unordered_set<uint32_t> bases;

  void add_variant(const GraphVariant& variant, std::span<const int64_t> pairs) {
    Definition* base = find(variant.base);
    if (!base || !base->whole || pairs.size() != 2 * size_t{variant.patches}) return;
    std::string key;
    std::vector<std::pair<size_t, uint64_t>> patches;
    size_t place = 0;
    for (size_t i = 0; i < pairs.size(); i += 2) {
      place += static_cast<size_t>(pairs[i]);
      if (place / field::kCount >= base->values.size()) return;
      patches.emplace_back(place, static_cast<uint64_t>(pairs[i + 1]));
      if (!is_placement(base->graph.tensors[place / field::kCount], place % field::kCount)) {
        append_bytes(key, place, pairs[i + 1]);
      }
    }
    const auto [entry, is_new] = base->variants.try_emplace(std::move(key));
    if (is_new) {
      model::Graph graph = base->graph;
      for (const auto& [at, change] : patches) {
        const size_t tensor = at / field::kCount;
        const size_t index = at % field::kCount;
        set_value(graph.tensors[tensor], index, base->values[tensor][index] + change, base->base_addresses[tensor]);
      }
      entry->second = store_.intern(std::move(graph));
    }
    ids[variant.graph] = entry->second;
  }

 private:
  Definition* find(uint32_t id) {
    const auto found = definitions_.find(id);
    return found == definitions_.end() ? nullptr : &found->second;
  }

  void add_tensor(Definition& definition, const GraphTensor& record) {
    const auto position = static_cast<int64_t>(definition.graph.tensors.size());
    const auto resolve = [&](int32_t reference) {
      const int64_t other = position + reference;
      return reference != 0 && other >= 0 && other < definition.header.tensors ? static_cast<uint32_t>(other) : kNone;
    };
    model::Tensor& tensor = definition.graph.tensors.emplace_back();
    tensor.name = trace_.strings.intern(record.name);
    tensor.op_class = trace_.strings.intern(record.op);
    tensor.op = record.sub_op.empty() ? tensor.op_class : trace_.strings.intern(record.sub_op);
    tensor.op_id = record.op_id;
    tensor.type = trace_.strings.intern(record.type);
    tensor.block_elements = std::max(record.block_elements, 1U);
    tensor.block_bytes = record.block_bytes;
    tensor.is_view = record.op == "NONE" || record.op == "VIEW" || record.op == "RESHAPE" || record.op == "PERMUTE" ||
                     record.op == "TRANSPOSE";
    tensor.view_source = resolve(record.view_source);
    std::ranges::transform(record.sources, tensor.sources.begin(), resolve);
    uint64_t base_address = 0;
    if (const auto buffer = definition.buffers.find(record.buffer); buffer != definition.buffers.end()) {
      std::tie(tensor.buffer, base_address) = buffer->second;
    }
    for (size_t index = 0; index < field::kCount; ++index) set_value(tensor, index, record.values[index], base_address);
    definition.values.push_back(record.values);
    definition.base_addresses.push_back(base_address);
  }

  TickClock clock_;
  model::Trace& trace_;
  GraphStore& store_;
  Buffers buffers_;
  std::unordered_map<uint32_t, Definition> definitions_;
};

}  // namespace

uint32_t GraphStore::intern(model::Graph graph) {
  std::string structure;
  std::string shapes;
  append_bytes(structure, graph.node_count);
  for (const model::Tensor& tensor : graph.tensors) {
    append_bytes(structure, tensor.name, tensor.op, tensor.type, tensor.sources, tensor.view_source);
    append_bytes(shapes, tensor.shape, tensor.buffer);
  }
  graph.family = families_.try_emplace(std::move(structure), families_.size()).first->second;
  const size_t hash = std::hash<std::string>()(shapes) + graph.family;
  for (auto [entry, last] = graphs_.equal_range(hash); entry != last; ++entry) {
    const model::Graph& other = trace_.graphs[entry->second];
    if (other.family == graph.family && std::ranges::equal(other.tensors, graph.tensors, same_values)) {
      return entry->second;
    }
  }
  trace_.graphs.push_back(std::move(graph));
  return graphs_.emplace(hash, trace_.graphs.size() - 1)->second;
}

GraphIds GraphStore::read_definitions(const RecordedProcess& process) {
  DefinitionReader reader(process, trace_, *this);
  // A variant's base may have been written by another thread, so variants wait until all bases are known.
  process.for_each_event(RecordSet<GraphVariant>(),
                         [&](const GraphVariant& variant) { reader.bases.insert(variant.base); });
  process.for_each_event(RecordSet<GraphDefinition, GraphBuffer, GraphTensor>(), reader);
  GraphVariant open;
  std::vector<int64_t> pairs;
  process.for_each_event(RecordSet<GraphVariant, GraphPatches>(),
                         Overloaded{[&](const GraphVariant& variant) {
                                      open = variant;
                                      pairs.clear();
                                    },
                                    [&](const GraphPatches& patches) {
                                      if (patches.graph != open.graph) return;
                                      pairs.insert(pairs.end(), patches.pairs.begin(), patches.pairs.end());
                                      reader.add_variant(open, pairs);
                                    }});
  return std::move(reader.ids);
}

}  // namespace opscope::read
