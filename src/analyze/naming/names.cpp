#include "analyze/naming/names.h"

#include <fmt/core.h>

#include <algorithm>

namespace opscope::analyze {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr size_t kMaxLayerDigits = 4;

// Where the layer's number stands in a plain name, and its length.
std::optional<std::pair<size_t, size_t>> find_layer(std::string_view name) {
  for (const std::string_view prefix : {"blk.", "blocks.", "layers.", "block."}) {
    const size_t found = name.find(prefix);
    if (found == std::string_view::npos) continue;
    const size_t start = found + prefix.size();
    const size_t length = std::min(name.find_first_not_of(kDigits, start), name.size()) - start;
    if (length > 0 && length <= kMaxLayerDigits) return std::pair(start, length);
  }
  const size_t start = name.find_last_not_of(kDigits) + 1;
  const std::string_view stem = name.substr(0, start);
  const size_t length = name.size() - start;
  if (length > 0 && length <= kMaxLayerDigits && (stem.ends_with('-') || stem.ends_with("_l")))
    return std::pair(start, length);
  return std::nullopt;
}

void append(std::string& list, std::string_view separator, std::string_view item) {
  if (!list.empty()) list += separator;
  list += item;
}

}  // namespace

const model::Tensor& main_node(const model::Catalog& catalog, const model::OpGroup& group) {
  const model::Graph& graph = catalog.graphs[group.graph];
  for (const uint32_t node : group.nodes) {
    if (is_matrix_product(catalog, graph.tensors[node])) return graph.tensors[node];
  }
  return graph.tensors[group.nodes.front()];
}

std::string plain_name(std::string_view name) {
  if (const size_t first = name.find('#'), last = name.rfind('#'); first != last)
    name = name.substr(first + 1, last - first - 1);
  return std::string(name.substr(0, name.find(" (")));
}

std::optional<int> layer_in_name(std::string_view name) {
  const std::string plain = plain_name(name);
  const auto place = find_layer(plain);
  return place ? std::optional(std::stoi(plain.substr(place->first, place->second))) : std::nullopt;
}

std::string fold_layers(std::string_view name) {
  std::string plain = plain_name(name);
  if (const auto place = find_layer(plain)) plain.replace(place->first, place->second, "*");
  return plain;
}

std::vector<std::optional<int>> layers_of(const model::Catalog& catalog, const model::Graph& graph) {
  std::vector<std::optional<int>> layers;
  for (const model::Tensor& tensor : graph.tensors) layers.push_back(layer_in_name(catalog.strings[tensor.name]));
  for (uint32_t i = 0; i < graph.node_count; ++i) {
    const std::string name = plain_name(catalog.strings[graph.tensors[i].name]);
    if (layers[i] || !(name.empty() || name.starts_with("node_"))) continue;
    // A residual from the layer before may be among the sources.
    for (const uint32_t source : graph.tensors[i].sources) {
      if (source != model::kNone) layers[i] = std::max(layers[i], layers[source]);
    }
    if (layers[i] && i > 0) layers[i] = std::max(layers[i], layers[i - 1]);
  }
  layers.resize(graph.node_count);
  return layers;
}

std::optional<int> LayerFinder::layer_of(const model::Catalog& catalog, const model::OpGroup& group) {
  const model::Graph& graph = catalog.graphs[group.graph];
  const auto [entry, is_new] = of_family_.try_emplace(graph.family);
  if (is_new) entry->second = layers_of(catalog, graph);
  for (const uint32_t node : group.nodes) {
    if (entry->second[node]) return entry->second[node];
  }
  return std::nullopt;
}

std::string op_name(const model::Catalog& catalog, const model::OpGroup& group) {
  std::string name;
  for (const uint32_t node : group.nodes)
    append(name, "+", catalog.strings[catalog.graphs[group.graph].tensors[node].op]);
  return name;
}

std::string tensor_name(const model::Catalog& catalog, const model::OpGroup& group) {
  const std::string& name = catalog.strings[catalog.graphs[group.graph].tensors[group.nodes.back()].name];
  return name.empty() ? "(unnamed)" : name;
}

std::string shape_name(const model::Catalog& catalog, const model::Tensor& tensor) {
  if (tensor.shape_unknown) return "(no shape)";
  size_t rank = 4;
  const auto varies = [&](size_t axis) { return (tensor.varying_axes >> axis & 1) != 0; };
  while (rank > 1 && tensor.shape[rank - 1] == 1 && !varies(rank - 1)) --rank;
  std::string extents;
  for (size_t i = 0; i < rank; ++i) append(extents, ",", varies(i) ? "*" : std::to_string(tensor.shape[i]));
  return fmt::format("{}[{}]", catalog.strings[tensor.type], extents);
}

std::string shape_name(const model::Catalog& catalog, const model::OpGroup& group) {
  const model::Tensor& node = main_node(catalog, group);
  if (node.shape_label != model::StringId::kEmpty) return catalog.strings[node.shape_label];
  std::string inputs;
  for (size_t slot = 0; slot < 2; ++slot) {
    if (const auto* source = catalog.graphs[group.graph].source(node, slot))
      append(inputs, " × ", shape_name(catalog, *source));
  }
  return inputs.empty() ? shape_name(catalog, node) : inputs;
}

std::string weight_name(const model::Catalog& catalog, const model::OpGroup& group) {
  const model::Graph& graph = catalog.graphs[group.graph];
  std::vector<std::string> weights;
  for (const uint32_t index : group.nodes) {
    const model::Tensor* matrix = graph.source(graph.tensors[index], 0);
    if (!matrix || !is_matrix_product(catalog, graph.tensors[index])) continue;
    std::string name = fold_layers(catalog.strings[graph.root(*matrix).name]);
    if (name.ends_with(".weight")) name.resize(name.size() - 7);
    const bool unnamed = name.empty() || name.starts_with("node_") || name.starts_with("leaf_");
    weights.push_back(unnamed ? shape_name(catalog, *matrix) : name);
  }
  std::ranges::sort(weights);
  std::string joined;
  for (const std::string& weight : weights)
    append(joined, "+", joined.empty() ? weight : weight.substr(weight.rfind('.') + 1));
  return joined;
}

std::string kernel_names(const model::Catalog& catalog, const model::OpGroup& group) {
  std::string names;
  model::StringId previous{};
  for (const uint32_t kernel : group.kernels) {
    const model::StringId name = catalog.kernels[kernel].name;
    if (name != previous) append(names, " + ", catalog.strings[previous = name]);
  }
  return names;
}

bool is_matrix_product(const model::Catalog& catalog, const model::Tensor& node) {
  return catalog.strings[node.op].starts_with("MUL_MAT");
}

bool is_kv_cache(const model::Catalog& catalog, const model::Graph& graph, const model::Tensor& tensor) {
  return plain_name(catalog.strings[graph.root(tensor).name]).starts_with("cache_");
}

bool is_attention(const model::Catalog& catalog, const model::Graph& graph, const model::Tensor& node) {
  const std::string& op = catalog.strings[node.op];
  const model::Tensor* first = graph.source(node, 0);
  return op == "FLASH_ATTN_EXT" || (op == "SOFT_MAX" && graph.source(node, 1)) ||
         (op == "MUL_MAT" && first && is_kv_cache(catalog, graph, *first));
}

std::string copy_name(model::Direction direction) {
  constexpr std::array kNames = {"copy_H2H", "copy_H2D", "copy_D2H", "copy_D2D"};
  return kNames[static_cast<size_t>(direction)];
}

}  // namespace opscope::analyze
