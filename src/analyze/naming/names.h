// The names by which ops are grouped.
#pragma once

#include "analyze/naming/layers.h"

namespace opscope::analyze {

// `RMS_NORM+MUL`.
std::string op_name(const model::Catalog& catalog, const model::OpGroup& group);
// That of the group's result.
std::string tensor_name(const model::Catalog& catalog, const model::OpGroup& group);
// `q4_0[576,1536] × f32[576,1]`: the inputs of the group's main node. An extent that varies is `*`.
std::string shape_name(const model::Catalog& catalog, const model::OpGroup& group);
std::string shape_name(const model::Catalog& catalog, const model::Tensor& tensor);
// `blk.*.ffn_down`; empty if the group has no matrix product or convolution with a weight.
std::string weight_name(const model::Catalog& catalog, const model::OpGroup& group);
// For a group that belongs to no layer: `(output head)` for the product that gives the logits, else `(no layer)`.
std::string name_outside_layers(const model::Catalog& catalog, const model::OpGroup& group);
// Empty if its kernels are not known.
std::string kernel_names(const model::Catalog& catalog, const model::OpGroup& group);

bool is_matrix_product(const model::Catalog& catalog, const model::Tensor& node);
// A product with a Hadamard matrix, which backends compute by a fast transform, without reading the matrix.
bool is_hadamard_transform(const model::Catalog& catalog, const model::Tensor& node);
// ggml computes a convolution in two ops, unless it is asked for the direct kernel. IM2COL unfolds the image into one
// row for each place of the filter, and a matrix product multiplies those rows by the weight.
bool unfolds_image(const model::Catalog& catalog, const model::Tensor& node);
// Either of those two, or the direct kernel.
bool is_convolution(const model::Catalog& catalog, const model::Graph& graph, const model::Tensor& node);
// The operand of a matrix product or convolution that the graph does not compute: a weight, or a KV cache. Else null.
const model::Tensor* stored_operand(const model::Catalog& catalog, const model::Graph& graph,
                                    const model::Tensor& node);
// Whether it is one of the CPU's kinds of buffer that lay weights out anew for their kernels.
bool is_repacking_buffer(std::string_view name);
// ggml calls such a tensor `leaf_7` or `node_7`.
bool is_unnamed(std::string_view name);
bool is_kv_cache(const model::Catalog& catalog, const model::Graph& graph, const model::Tensor& tensor);
// Flash attention, or one of the three ops that it replaces.
bool is_attention(const model::Catalog& catalog, const model::Graph& graph, const model::Tensor& node);
bool is_flash_attention_on_cache(const model::Catalog& catalog, const model::Graph& graph, const model::Tensor& node);
// Its matrix product if it has one, else its first node.
const model::Tensor& main_node(const model::Catalog& catalog, const model::OpGroup& group);
std::string copy_name(model::Direction direction);

}  // namespace opscope::analyze
