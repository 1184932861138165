// Which layer of which network a node belongs to.
#pragma once

#include <map>

#include "model/catalog.h"

namespace opscope::analyze {

// A language model is one stack of layers, which go by their numbers. A diffusion model has several networks, each
// with several stacks, so there a layer is a block with a name, such as `model.diffusion_model.input_blocks.5`.
struct Layer {
  std::string stack;  // what stands before the number in that name; empty in a language model
  std::optional<int> number;

  std::string name() const { return number ? stack + std::to_string(*number) : stack; }
  // `layer 5`, or the block's name.
  std::string title() const { return stack.empty() ? "layer " + name() : name(); }
  auto operator<=>(const Layer&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 sees a 0 here
};

// The scheduler names its copy of a tensor `CUDA0#name#0`, and ggml appends ` (view)` and the like. This drops both.
std::string plain_name(std::string_view name);

// The layer that a name such as `ffn_out-3`, `blk.3.attn_q.weight` or `cache_k_l3` speaks of.
std::optional<Layer> layer_in_name(std::string_view name);

// The name with its layer's number replaced by `*`.
std::string fold_layers(std::string_view name);

// stable-diffusion.cpp names the result of each block `ggml_runner_cut:unet.input_blocks.5|h`, so that it can cut the
// graph there. This gives `unet.input_blocks.5`, and is empty for any other name.
std::string_view block_cut_at(std::string_view tensor_name);

// For each node.
std::vector<std::optional<Layer>> layers_of(const model::Catalog& catalog, const model::Graph& graph);

// A catalog, with the layers of each family of graphs worked out once.
class NamedOps {
 public:
  explicit NamedOps(const model::Catalog& its_catalog) : catalog(its_catalog) {}

  // Null if it has none.
  const Layer* layer_of(const model::OpGroup& group) const;

  const model::Catalog& catalog;

 private:
  mutable std::map<uint32_t, std::vector<std::optional<Layer>>> layers_of_family_;
};

}  // namespace opscope::analyze
