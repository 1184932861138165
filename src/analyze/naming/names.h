// The names by which ops are grouped.
#pragma once

#include "model/catalog.h"

namespace opscope::analyze {

// The scheduler names its copy of a tensor `CUDA0#name#0`, and ggml appends ` (view)` and the like. This drops both.
std::string plain_name(std::string_view name);

// The layer that a name such as `ffn_out-3`, `blk.3.attn_q.weight` or `cache_k_l3` speaks of.
std::optional<int> layer_in_name(std::string_view name);

// The name with its layer's number replaced by `*`.
std::string fold_layers(std::string_view name);

// Each node's layer. A node that has no name of its own takes that of a source.
std::vector<std::optional<int>> layers_of(const model::Catalog& catalog, const model::Graph& graph);

// Works out the layers of each family of graphs once.
class LayerFinder {
 public:
  std::optional<int> layer_of(const model::Catalog& catalog, const model::OpGroup& group);

 private:
  std::map<uint32_t, std::vector<std::optional<int>>> of_family_;
};

// A catalog, with all that it takes to name its ops.
class NamedOps {
 public:
  explicit NamedOps(const model::Catalog& its_catalog) : catalog(its_catalog) {}

  std::optional<int> layer_of(const model::OpGroup& group) const { return layers_.layer_of(catalog, group); }

  const model::Catalog& catalog;

 private:
  mutable LayerFinder layers_;
};

// `RMS_NORM+MUL`.
std::string op_name(const model::Catalog& catalog, const model::OpGroup& group);
// That of the group's result.
std::string tensor_name(const model::Catalog& catalog, const model::OpGroup& group);
// `q4_0[576,1536] × f32[576,1]`: the inputs of the group's main node. An extent that varies is `*`.
std::string shape_name(const model::Catalog& catalog, const model::OpGroup& group);
std::string shape_name(const model::Catalog& catalog, const model::Tensor& tensor);
// `blk.*.ffn_down`; empty if the group has no matrix product.
std::string weight_name(const model::Catalog& catalog, const model::OpGroup& group);
// Empty if its kernels are not known.
std::string kernel_names(const model::Catalog& catalog, const model::OpGroup& group);

bool is_matrix_product(const model::Catalog& catalog, const model::Tensor& node);
bool is_kv_cache(const model::Catalog& catalog, const model::Graph& graph, const model::Tensor& tensor);
// Flash attention, or one of the three ops that it replaces.
bool is_attention(const model::Catalog& catalog, const model::Graph& graph, const model::Tensor& node);
// Its matrix product if it has one, else its first node.
const model::Tensor& main_node(const model::Catalog& catalog, const model::OpGroup& group);
std::string copy_name(model::Direction direction);

}  // namespace opscope::analyze
