#include "analyze/naming/names.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

namespace opscope::analyze {
namespace {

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
    const model::Tensor* matrix = stored_operand(catalog, graph, graph.tensors[index]);
    if (!matrix) continue;
    std::string name = fold_layers(catalog.strings[graph.root(*matrix).name]);
    if (name.ends_with(".weight")) name.resize(name.size() - 7);
    weights.push_back(is_unnamed(name) ? shape_name(catalog, graph.root(*matrix)) : name);
  }
  std::ranges::sort(weights);
  std::string joined;
  for (const std::string& weight : weights)
    append(joined, "+", joined.empty() ? weight : weight.substr(weight.rfind('.') + 1));
  return joined;
}

std::string name_outside_layers(const model::Catalog& catalog, const model::OpGroup& group) {
  // A model with tied embeddings has no `output`, and multiplies by the table in which it looked the tokens up.
  const std::string weight = weight_name(catalog, group);
  return weight == "output" || weight == "token_embd" ? "(output head)" : "(no layer)";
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

bool is_hadamard_transform(const model::Catalog& catalog, const model::Tensor& node) {
  constexpr size_t kHintParameter = 1;
  constexpr int32_t kHadamardHint = 1;  // GGML_HINT_SRC0_IS_HADAMARD
  return node.parameters[kHintParameter] == kHadamardHint && catalog.strings[node.op] == "MUL_MAT";
}

bool unfolds_image(const model::Catalog& catalog, const model::Tensor& node) {
  return catalog.strings[node.op] == "IM2COL" || catalog.strings[node.op] == "IM2COL_3D";
}

bool is_convolution(const model::Catalog& catalog, const model::Graph& graph, const model::Tensor& node) {
  if (!is_matrix_product(catalog, node))
    return unfolds_image(catalog, node) || catalog.strings[node.op].starts_with("CONV_");
  return std::ranges::any_of(std::span(node.sources).first(2), [&](uint32_t source) {
    return source != model::kNone && unfolds_image(catalog, graph.tensors[graph.producer_of(source)]);
  });
}

const model::Tensor* stored_operand(const model::Catalog& catalog, const model::Graph& graph,
                                    const model::Tensor& node) {
  const bool convolves = is_convolution(catalog, graph, node);
  if (!convolves && (!is_matrix_product(catalog, node) || is_hadamard_transform(catalog, node))) return nullptr;
  // In a convolution's product, the unfolded image may be the first operand.
  for (size_t slot = 0; slot < (convolves && is_matrix_product(catalog, node) ? 2U : 1U); ++slot) {
    const model::Tensor* operand = graph.source(node, slot);
    if (!operand) continue;
    const model::Tensor& root = graph.root(*operand);
    if (&root >= graph.tensors.data() + graph.node_count || catalog.strings[root.op] == "NONE") return operand;
  }
  return nullptr;
}

bool is_repacking_buffer(std::string_view name) {
  return base::is_among(name, {"CPU_REPACK", "CPU_AARCH64", "CPU_KLEIDIAI", "AMX"});
}

bool is_unnamed(std::string_view name) {
  return name.empty() || name.starts_with("node_") || name.starts_with("leaf_");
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

bool is_flash_attention_on_cache(const model::Catalog& catalog, const model::Graph& graph, const model::Tensor& node) {
  const model::Tensor* keys = graph.source(node, 1);
  return keys && catalog.strings[node.op] == "FLASH_ATTN_EXT" && is_kv_cache(catalog, graph, *keys);
}

std::string copy_name(model::Direction direction) {
  constexpr std::array kNames = {"copy_H2H", "copy_H2D", "copy_D2H", "copy_D2D"};
  return kNames[static_cast<size_t>(direction)];
}

}  // namespace opscope::analyze
