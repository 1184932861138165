#include "analyze/naming/layers.h"

#include <algorithm>

namespace opscope::analyze {
namespace {

using Layers = std::vector<std::optional<Layer>>;

constexpr std::string_view kDigits = "0123456789";
constexpr size_t kMaxLayerDigits = 4;

// Of a layer's number in a name.
struct NumberPlace {
  size_t start = 0;
  size_t length = 0;
  bool names_stack = false;  // what stands before it tells this stack from others
};

size_t digits_at(std::string_view name, size_t start) {
  const size_t length = std::min(name.find_first_not_of(kDigits, start), name.size()) - start;
  return length <= kMaxLayerDigits ? length : 0;
}

bool is_parameter_name(std::string_view name) { return name.ends_with(".weight") || name.ends_with(".bias"); }

// As in `blk.3.attn_q` and `unet.input_blocks.5`.
std::optional<NumberPlace> number_after_keyword(std::string_view name) {
  for (size_t dot = name.find('.'); dot != std::string_view::npos; dot = name.find('.', dot + 1)) {
    const size_t length = digits_at(name, dot + 1);
    for (const std::string_view keyword : {"blk", "blocks", "layers", "block"}) {
      if (length == 0 || !name.substr(0, dot).ends_with(keyword)) continue;
      const std::string_view owner = name.substr(0, dot - keyword.size());
      return NumberPlace{dot + 1, length, !(owner.empty() || owner == "model." || owner == "/model/")};
    }
  }
  return std::nullopt;
}

// As in `decoder.up.3.upsample.conv.weight` and `decoder.mid.attn_1.q.weight`.
std::optional<NumberPlace> number_in_module_path(std::string_view name) {
  for (size_t at = name.find_first_of("._"); at != std::string_view::npos; at = name.find_first_of("._", at + 1)) {
    const size_t length = digits_at(name, at + 1);
    if (length > 0 && name.substr(at + 1 + length).starts_with('.')) return NumberPlace{at + 1, length, true};
  }
  return std::nullopt;
}

std::optional<NumberPlace> find_number(std::string_view name) {
  if (const auto place = number_after_keyword(name)) return place;
  if (is_parameter_name(name)) return number_in_module_path(name);
  const size_t start = name.find_last_not_of(kDigits) + 1;
  const std::string_view stem = name.substr(0, start);
  const size_t length = digits_at(name, start);
  return length > 0 && (stem.ends_with('-') || stem.ends_with("_l")) ? std::optional(NumberPlace{start, length})
                                                                     : std::nullopt;
}

// llama.cpp puts the layer's number in the names of most nodes.
Layers layers_by_node_names(const model::Catalog& catalog, const model::Graph& graph) {
  Layers layers;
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
  return layers;
}

std::optional<Layer> block_of_parameter(const std::string& tensor_name) {
  const std::string name = plain_name(tensor_name);
  if (!is_parameter_name(name)) return std::nullopt;
  return layer_in_name(name).value_or(Layer{name.substr(0, name.rfind('.')), std::nullopt});
}

// A node is in the block of its weight, or else in that of its latest source. Some ops have no weight, yet open a
// block: those take the block of the first node that reads them.
Layers layers_by_weights(const model::Catalog& catalog, const model::Graph& graph) {
  Layers layers(graph.tensors.size());
  for (size_t i = graph.node_count; i < layers.size(); ++i)
    layers[i] = block_of_parameter(catalog.strings[graph.tensors[i].name]);
  std::vector<uint32_t> first_readers(graph.node_count, model::kNone);
  for (uint32_t i = 0; i < graph.node_count; ++i) {
    // Sources from outside the graph have the highest indices, so weights come first.
    std::optional<uint32_t> latest;
    for (const uint32_t source : graph.tensors[i].sources) {
      if (source == model::kNone) continue;
      if (source < i) first_readers[source] = std::min(first_readers[source], i);
      const uint32_t producer = graph.producer_of(source);
      if (layers[producer]) latest = std::max(latest.value_or(0), producer);
    }
    if (latest) layers[i] = layers[*latest];
  }
  for (uint32_t i = graph.node_count; i-- > 0;) {
    const std::string& op = catalog.strings[graph.tensors[i].op];
    const bool opens_block = op.ends_with("NORM") || op == "CONCAT" || op == "UPSCALE";
    if ((opens_block || !layers[i]) && first_readers[i] != model::kNone && layers[first_readers[i]])
      layers[i] = layers[first_readers[i]];
  }
  return layers;
}

// Nodes are in the order in which they run, so each belongs to the next block that ends.
Layers layers_by_cuts(const model::Catalog& catalog, const model::Graph& graph) {
  Layers layers(graph.node_count);
  std::optional<Layer> ending;
  for (uint32_t i = graph.node_count; i-- > 0;) {
    const std::string& name = catalog.strings[graph.tensors[i].name];
    // A view inherits its source's name.
    if (const std::string_view block = block_cut_at(name); !block.empty() && name.find(" (") == std::string::npos)
      ending = layer_in_name(block).value_or(Layer{std::string(block), std::nullopt});
    layers[i] = ending;
  }
  return layers;
}

}  // namespace

std::string plain_name(std::string_view name) {
  if (const size_t first = name.find('#'), last = name.rfind('#'); first != last)
    name = name.substr(first + 1, last - first - 1);
  return std::string(name.substr(0, name.find(" (")));
}

std::optional<Layer> layer_in_name(std::string_view name) {
  const std::string plain = plain_name(name);
  const std::optional<NumberPlace> place = find_number(plain);
  if (!place) return std::nullopt;
  return Layer{place->names_stack ? plain.substr(0, place->start) : "",
               std::stoi(plain.substr(place->start, place->length))};
}

std::string fold_layers(std::string_view name) {
  std::string plain = plain_name(name);
  if (const auto place = find_number(plain)) plain.replace(place->start, place->length, "*");
  return plain;
}

std::string_view block_cut_at(std::string_view tensor_name) {
  constexpr std::string_view kPrefix = "ggml_runner_cut:";
  if (!tensor_name.starts_with(kPrefix)) return {};
  tensor_name.remove_prefix(kPrefix.size());
  return tensor_name.substr(0, tensor_name.find('|'));
}

std::vector<std::optional<Layer>> layers_of(const model::Catalog& catalog, const model::Graph& graph) {
  int named_stacks_ahead = 0;  // of the language model's stack, in weights
  bool has_cuts = false;
  for (size_t i = 0; i < graph.tensors.size(); ++i) {
    const std::string& name = catalog.strings[graph.tensors[i].name];
    has_cuts = has_cuts || !block_cut_at(name).empty();
    if (i < graph.node_count || !is_parameter_name(plain_name(name))) continue;
    if (const std::optional<Layer> layer = layer_in_name(name)) named_stacks_ahead += layer->stack.empty() ? -1 : 1;
  }
  Layers layers = named_stacks_ahead > 0 ? layers_by_weights(catalog, graph)
                  : has_cuts             ? layers_by_cuts(catalog, graph)
                                         : layers_by_node_names(catalog, graph);
  layers.resize(graph.node_count);
  return layers;
}

const Layer* NamedOps::layer_of(const model::OpGroup& group) const {
  const model::Graph& graph = catalog.graphs[group.graph];
  const auto [entry, is_new] = layers_of_family_.try_emplace(graph.family);
  if (is_new) entry->second = layers_of(catalog, graph);
  for (const uint32_t node : group.nodes) {
    if (const std::optional<Layer>& layer = entry->second[node]) return &*layer;
  }
  return nullptr;
}

}  // namespace opscope::analyze
