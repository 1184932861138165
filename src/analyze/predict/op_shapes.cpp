#include "analyze/predict/op_shapes.h"

#include <numeric>

#include "analyze/cost/cost.h"
#include "analyze/naming/names.h"

namespace opscope::analyze {
namespace {

using model::kNone;
using model::Tensor;

// The axes that lie outside this one in memory are packed anew, and those within it stay.
void set_extent(Tensor& tensor, size_t axis, int64_t extent) {
  std::array<size_t, 4> order = {0, 1, 2, 3};
  std::ranges::stable_sort(order, {}, [&](size_t it) { return tensor.strides[it]; });
  tensor.shape[axis] = extent;
  const auto blocks_along = [&](size_t it) {
    return it == 0 ? tensor.shape[0] / tensor.block_elements : tensor.shape[it];
  };
  for (auto at = std::ranges::find(order, axis); at + 1 != order.end(); ++at)
    tensor.strides[at[1]] = tensor.strides[at[0]] * blocks_along(at[0]);
}

const Tensor* attention_node_of(const model::Catalog& catalog, const model::Graph& op) {
  for (const Tensor& node : std::span(op.tensors).first(op.node_count)) {
    const bool is_flash = catalog.strings[node.op] == "FLASH_ATTN_EXT";
    if (is_flash ? is_flash_attention_on_cache(catalog, op, node) : is_attention(catalog, op, node)) return &node;
  }
  return nullptr;
}

bool reads_keys(const model::Catalog& catalog, const model::Graph& op, const Tensor& node) {
  return !plain_name(catalog.strings[op.root(*op.source(node, 0)).name]).starts_with("cache_v");
}

// In a batch of one token, the tokens' axis is the first one past those that have an extent.
size_t axis_of_single_token(const model::Catalog& catalog, const model::Graph& op, uint32_t index) {
  const Tensor& tensor = op.tensors[index];
  const bool is_index = catalog.strings[tensor.type].starts_with('i');
  size_t axis = is_index ? 0 : 1;
  for (size_t it = 0; it < 3; ++it) axis = tensor.shape[it] > 1 ? it + 1 : axis;
  for (uint32_t place = 0; place < op.node_count; ++place) {
    // These have an axis of heads or experts before the tokens', even if there is only one of them.
    const Tensor& node = op.tensors[place];
    const std::string& name = catalog.strings[node.op];
    if ((name == "ROPE" || name == "MUL_MAT_ID") && (place == index || node.sources[name == "ROPE" ? 0 : 1] == index))
      return 2;
    if (name == "MUL_MAT_ID" && node.sources[2] == index) return 1;
  }
  return axis;
}

std::optional<double> set_attention_tokens(const model::Catalog& catalog, model::Graph& op, Tensor& node, double factor,
                                           int64_t to, Batching batching) {
  const bool is_flash = catalog.strings[node.op] == "FLASH_ATTN_EXT";
  const bool by_slots = batching == Batching::kSlots;
  const int64_t streams = node.shape[3];
  const int64_t queries =
      by_slots ? 1 : std::max<int64_t>(std::llround(static_cast<double>(node.shape[is_flash ? 2 : 1]) * factor), 1);
  set_extent(node, is_flash ? 2 : 1, queries);
  if (by_slots && is_flash) set_extent(node, 3, to);
  for (size_t slot = 0; slot < (is_flash ? 4 : 2); ++slot) {
    if (node.sources[slot] == kNone) continue;
    Tensor& source = op.tensors[node.sources[slot]];
    // Older builds pad the mask's rows.
    const bool is_padded =
        slot == (is_flash ? 3 : 1) && source.shape[1] % 32 == 0 && source.shape[1] > queries / factor;
    if (!is_stored(catalog, op, source)) set_extent(source, 1, is_padded ? (queries + 63) / 64 * 64 : queries);
    if (by_slots && is_flash) set_extent(source, 3, to);
  }
  return by_slots && !is_flash ? static_cast<double>(to) / static_cast<double>(streams) : 1;
}

}  // namespace

model::Graph graph_of_op(const model::Catalog& catalog, const model::OpGroup& group) {
  const model::Graph& whole = catalog.graphs[group.graph];
  std::vector<uint32_t> order = group.nodes;
  const auto has = [&](uint32_t index) { return std::ranges::count(order, index) > 0; };
  for (size_t i = 0; i < order.size(); ++i) {
    for (const uint32_t source : whole.tensors[order[i]].sources) {
      if (source != kNone && !has(source) && std::ranges::count(group.nodes, whole.producer_of(source)) > 0)
        order.push_back(source);
    }
  }
  std::ranges::sort(order);
  model::Graph op{{}, static_cast<uint32_t>(order.size())};
  const auto place_of = [&](uint32_t index) -> uint32_t {
    if (index != kNone && !has(index)) order.push_back(index);
    return index == kNone ? index : static_cast<uint32_t>(std::ranges::find(order, index) - order.begin());
  };
  // The list grows as it is gone through.
  for (size_t i = 0; i < order.size(); ++i) {  // NOLINT(modernize-loop-convert)
    Tensor tensor = whole.tensors[order[i]];
    for (uint32_t& source : tensor.sources) source = i < op.node_count ? place_of(source) : uint32_t{kNone};
    // What another op has computed is an input here, whichever memory it lies in.
    const bool is_kept_view =
        tensor.view_source != kNone && (has(tensor.view_source) || is_stored(catalog, whole, tensor));
    tensor.view_source = is_kept_view ? place_of(tensor.view_source) : uint32_t{kNone};
    if (i >= op.node_count && !is_kept_view && !is_stored(catalog, whole, whole.tensors[order[i]]))
      tensor.is_input = true;
    op.tensors.push_back(tensor);
  }
  return op;
}

bool is_stored(const model::Catalog& catalog, const model::Graph& graph, const Tensor& tensor) {
  const Tensor& root = graph.root(tensor);
  if (root.buffer != kNone && catalog.buffers[root.buffer].usage == model::BufferUsage::kWeights) return true;
  return &root >= graph.tensors.data() + graph.node_count && !root.is_input && root.buffer != kNone &&
         catalog.buffers[root.buffer].usage != model::BufferUsage::kCompute;
}

int64_t batch_tokens_of(const model::Catalog& catalog, const model::Graph& graph) {
  for (const Tensor& node : std::span(graph.tensors).first(graph.node_count)) {
    const Tensor* matrix = graph.source(node, 0);
    if (!is_matrix_product(catalog, node) || !matrix || !is_weight(catalog, graph, *matrix)) continue;
    return catalog.strings[node.op] == "MUL_MAT_ID" ? node.shape[2] : node.shape[1] * node.shape[2];
  }
  return 0;
}

int64_t viewed_keys_of(const model::Catalog& catalog, const model::Graph& op) {
  const Tensor* node = attention_node_of(catalog, op);
  if (!node) return 0;
  const std::string& name = catalog.strings[node->op];
  if (name == "FLASH_ATTN_EXT") return op.source(*node, 1)->shape[1];
  return name == "SOFT_MAX" || reads_keys(catalog, op, *node) ? node->shape[0] : op.source(*node, 0)->shape[0];
}

void set_viewed_keys(const model::Catalog& catalog, model::Graph& op, int64_t keys) {
  const Tensor* found = attention_node_of(catalog, op);
  if (!found) return;
  Tensor& node = op.tensors[static_cast<size_t>(found - op.tensors.data())];
  const auto set = [&](size_t slot, size_t axis) {
    if (node.sources[slot] != kNone) set_extent(op.tensors[node.sources[slot]], axis, keys);
  };
  const std::string& name = catalog.strings[node.op];
  const bool is_flash = name == "FLASH_ATTN_EXT";
  const bool gives_scores = name == "MUL_MAT" && reads_keys(catalog, op, node);
  if (is_flash) set(1, 1), set(2, 1), set(3, 0);
  if (gives_scores) set(0, 1);
  if (!is_flash && !gives_scores) set(0, 0), set(1, 0);
  if (gives_scores || name == "SOFT_MAX") set_extent(node, 0, keys);
}

void set_type(Tensor& tensor, const TensorType& type, model::Strings& strings) {
  for (int64_t& stride : std::span(tensor.strides).subspan(1))
    stride = stride / std::max<int64_t>(tensor.block_bytes, 1) * tensor.block_elements / type.block_elements *
             type.block_bytes;
  tensor.strides[0] = type.block_bytes;
  tensor.type = strings.intern(type.name);
  tensor.block_elements = type.block_elements;
  tensor.block_bytes = type.block_bytes;
}

std::optional<double> set_batch_tokens(const model::Catalog& catalog, model::Graph& op, int64_t from, int64_t to,
                                       Batching batching) {
  if (const Tensor* node = attention_node_of(catalog, op)) {
    return set_attention_tokens(catalog, op, op.tensors[static_cast<size_t>(node - op.tensors.data())],
                                static_cast<double>(to) / static_cast<double>(from), to, batching);
  }
  const model::Graph before = op;
  bool has_changed = false;
  for (uint32_t index = 0; index < op.tensors.size(); ++index) {
    Tensor& tensor = op.tensors[index];
    if (is_stored(catalog, op, tensor) || is_weight(catalog, op, tensor)) continue;
    const auto last = std::find(tensor.shape.rbegin(), tensor.shape.rend(), from);
    if (from > 1 && last == tensor.shape.rend()) continue;
    const size_t axis =
        from == 1 ? axis_of_single_token(catalog, before, index) : static_cast<size_t>(tensor.shape.rend() - last - 1);
    // A row's width may happen to equal the batch's size.
    if (axis == 0 && !catalog.strings[tensor.type].starts_with('i')) continue;
    set_extent(tensor, axis, to);
    has_changed = true;
  }
  return has_changed ? std::optional(1.0) : std::nullopt;
}

}  // namespace opscope::analyze
