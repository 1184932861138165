#include "read/capture/events/graphs.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/digest.h"
#include "read/capture/events/buffers.h"

namespace opscope::read {
namespace {

using namespace capture;
using model::kNone;

// Far above any real tensor, and low enough that a damaged one cannot overflow a product.
constexpr uint64_t kMaxExtent = uint64_t{1} << 40;

// Where a tensor lies changes with every token in some versions, and has no bearing on what it costs.
bool is_placement(const model::Tensor& tensor, size_t index) {
  const bool is_parameter = index >= field::kParameters && index < field::kViewOffset;
  return index == field::kAddress || index == field::kViewOffset || (is_parameter && tensor.is_view);
}

[[gnu::always_inline]] inline void set_value(model::Tensor& tensor, size_t index, uint64_t value,
                                             uint64_t base_address) {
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
  model::GraphId id;
  // Only a base of variants keeps these three, since a server defines a great many graphs that are not.
  model::Graph graph;
  std::vector<TensorValues> values;
  std::vector<uint64_t> base_addresses;
  std::map<uint64_t, std::pair<uint32_t, uint64_t>> buffers;  // by handle: the trace's index, and the base address
  std::vector<uint8_t> buffer_records;
  uint64_t serial = 0;
  std::unordered_map<uint64_t, uint32_t> variants;       // by serial, which is made of the patches that matter
  std::unordered_map<uint64_t, uint32_t> variant_twins;  // by the digest of all their patches
};

class DefinitionReader {
 public:
  DefinitionReader(const RecordedProcess& process, model::Trace& trace, GraphStore& store)
      : clock_(process.clock), trace_(trace), store_(store), buffers_(process, trace) {}

  void add_definition(const GraphRecords& records, bool is_base) {
    std::shared_ptr<Definition>& twin = twins_[records.digest];
    if (!twin || !has_same_buffers(*twin, records.definition.time)) twin = read(records, is_base);
    if (twin->id == kNone) return;
    definitions_[records.definition.graph] = twin;
    ids[records.definition.graph] = twin->id;
  }

  void add_variant(const GraphRecords& records) {
    const auto found = definitions_.find(records.variant->base);
    if (found == definitions_.end()) return;
    Definition& base = *found->second;
    const auto [twin, is_new] = base.variant_twins.try_emplace(records.digest);
    if (is_new) twin->second = read_variant(records, base);
    if (twin->second != kNone) ids[records.definition.graph] = twin->second;
  }

  GraphIds ids;

 private:
  model::GraphId read_variant(const GraphRecords& records, Definition& base) {
    std::vector<int64_t> pairs;
    for_each_record(RecordSet<GraphPatches>(), records.contents->unpack(), [&](const GraphPatches& patches) {
      pairs.insert(pairs.end(), patches.pairs.begin(), patches.pairs.end());
    });
    if (pairs.size() != 2 * size_t{records.variant->patches}) return kNone;
    uint64_t serial = base.serial;
    std::vector<std::pair<size_t, uint64_t>> patches;
    patches.reserve(pairs.size() / 2);
    size_t place = 0;
    for (size_t i = 0; i < pairs.size(); i += 2) {
      place += static_cast<size_t>(pairs[i]);
      if (place / field::kCount >= base.values.size()) return kNone;
      patches.emplace_back(place, static_cast<uint64_t>(pairs[i + 1]));
      if (!is_placement(base.graph.tensors[place / field::kCount], place % field::kCount)) {
        serial = base::mixed(base::mixed(serial, place), patches.back().second);
      }
    }
    const auto [entry, is_new] = base.variants.try_emplace(serial);
    if (is_new) {
      model::Graph graph = base.graph;
      graph.serial = serial;
      for (const auto& [at, change] : patches) {
        const size_t tensor = at / field::kCount;
        const size_t index = at % field::kCount;
        set_value(graph.tensors[tensor], index, base.values[tensor][index] + change, base.base_addresses[tensor]);
      }
      entry->second = store_.intern(std::move(graph));
    }
    return entry->second;
  }

  // A handle may have come to mean another buffer since the twin was defined.
  bool has_same_buffers(Definition& twin, Ticks time) {
    bool same = true;
    for_each_record(RecordSet<GraphBuffer>(), twin.buffer_records, [&](const GraphBuffer& buffer) {
      same = same && buffers_.resolve(buffer, clock_.ns(time)) == twin.buffers[buffer.buffer].first;
    });
    return same;
  }

  std::shared_ptr<Definition> read(const GraphRecords& records, bool is_base) {
    const auto definition = std::make_shared<Definition>();
    definition->header = records.definition;
    const std::vector<uint8_t> contents = records.contents->unpack();
    definition->graph.tensors.reserve(records.definition.tensors);
    Bytes rest = contents;
    for (RawRecord record; record.take_from(rest);) {
      for_each_record(RecordSet<GraphTensor, GraphBuffer>(), record.whole,
                      Overloaded{[&](const GraphTensor& tensor) { add_tensor(*definition, tensor, is_base); },
                                 [&](const GraphBuffer& buffer) {
                                   const uint32_t index = buffers_.resolve(buffer, clock_.ns(records.definition.time));
                                   definition->buffers[buffer.buffer] = {index, buffer.base_address};
                                   std::ranges::copy(record.whole, std::back_inserter(definition->buffer_records));
                                 }});
    }
    model::Graph& graph = definition->graph;
    if (graph.tensors.size() != records.definition.tensors) return definition;
    graph.node_count = records.definition.nodes;
    name_caches(graph, trace_.strings);
    graph.serial = records.digest;
    for (const auto& [handle, buffer] : definition->buffers)
      graph.serial = base::mixed(graph.serial, trace_.buffers[buffer.first].serial);
    definition->serial = graph.serial;
    definition->id = store_.intern(is_base ? graph : std::exchange(graph, {}));
    return definition;
  }

  void add_tensor(Definition& definition, const GraphTensor& record, bool is_base) {
    const auto position = static_cast<int64_t>(definition.graph.tensors.size());
    const auto resolve = [&](int32_t reference) {
      const int64_t other = position + reference;
      return reference != 0 && other >= 0 && other < definition.header.tensors ? static_cast<uint32_t>(other) : kNone;
    };
    model::Tensor& tensor = definition.graph.tensors.emplace_back();
    tensor.name = trace_.strings.intern(record.name);
    tensor.op_class = intern_common(record.op);
    tensor.op = record.sub_op.empty() ? tensor.op_class : intern_common(record.sub_op);
    tensor.op_id = record.op_id;
    tensor.type = intern_common(record.type);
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
#pragma GCC unroll 19  // which settles every branch of set_value
    for (size_t index = 0; index < field::kCount; ++index) set_value(tensor, index, record.values[index], base_address);
    if (!is_base) return;
    definition.values.push_back(record.values);
    definition.base_addresses.push_back(base_address);
  }

  // There are only a few dozen ops and types, so the latest text with the same length and ends is nearly always it.
  model::StringId intern_common(std::string_view text) {
    if (text.empty()) return model::StringId::kEmpty;
    auto& [known, id] =
        common_texts_[(text.size() * 31 + static_cast<size_t>(text.front() * 7 + text.back())) % common_texts_.size()];
    if (known == text) return id;
    id = trace_.strings.intern(text);
    known = trace_.strings[id];
    return id;
  }

  std::array<std::pair<std::string_view, model::StringId>, 128> common_texts_{};
  TickClock clock_;
  model::Trace& trace_;
  GraphStore& store_;
  Buffers buffers_;
  std::unordered_map<uint32_t, std::shared_ptr<Definition>> definitions_;
  std::unordered_map<uint64_t, std::shared_ptr<Definition>> twins_;  // the latest of each digest
};

}  // namespace

GraphIds GraphStore::read_definitions(const RecordedProcess& process) {
  DefinitionReader reader(process, trace_, *this);
  std::unordered_set<uint32_t> bases;
  for (const GraphRecords& records : process.graphs) {
    if (records.variant) bases.insert(records.variant->base);
  }
  std::unordered_set<uint64_t> digests_of_bases;
  for (const GraphRecords& records : process.graphs) {
    if (bases.contains(records.definition.graph)) digests_of_bases.insert(records.digest);
  }
  for (const GraphRecords& records : process.graphs) {
    if (records.variant) {
      reader.add_variant(records);
    } else {
      reader.add_definition(records, digests_of_bases.contains(records.digest));
    }
  }
  return std::move(reader.ids);
}

}  // namespace opscope::read
