#include "experiment/clean_copy.h"

#include <algorithm>
#include <cstring>

namespace opscope::experiment {

bool CleanCopy::has_copy(const Node& node, const Tensor& tensor) const {
  const Tensor& root = root_of(tensor);
  const auto found = roots_.find(&root);
  return found != roots_.end() && found->second.data == root.data &&
         (found->second.graph == 0 || found->second.graph == node.graph);
}

char* CleanCopy::in_mirror(const Node& node, const Tensor& tensor) {
  const record::ggml::Library& library = node.tensors.library;
  const Tensor& root = root_of(tensor);
  const void* base = root.buffer ? library.buffer_base(root.buffer) : root.data;
  // ggml's kernels may rely on their tensors' alignment.
  constexpr size_t kAlignment = 64;
  const size_t bytes = (root.buffer ? library.buffer_bytes(root.buffer) : library.tensor_bytes(&root)) + kAlignment;
  std::vector<char>& mirror = mirrors_[base];
  if (mirror.size() < bytes) mirror.resize(bytes);
  const size_t padding = (record::address_of(base) - record::address_of(mirror.data())) % kAlignment;
  return mirror.data() + padding + (record::address_of(tensor.data) - record::address_of(base));
}

bool CleanCopy::begin(const Node& node) {
  if (!node.tensor.view_source) roots_.erase(&node.tensor);
  const auto is_copied = [&](const Tensor* tensor) { return tensor && has_copy(node, *tensor); };
  return is_copied(&node.tensor) || std::ranges::any_of(node.tensor.sources, is_copied);
}

void* CleanCopy::keep(const Node& node) {
  const Tensor& root = root_of(node.tensor);
  // A node that writes through a view may change only part of what is behind it.
  if (&root != &node.tensor && !has_copy(node, root))
    std::memcpy(in_mirror(node, root), root.data, node.tensors.library.tensor_bytes(&root));
  const bool is_cache = root.op == 0 && root.buffer && !node.tensors.is_in_compute_buffer(root);
  roots_[&root] = {root.data, is_cache ? 0 : node.graph};
  return in_mirror(node, node.tensor);
}

Tensor CleanCopy::clean(const Node& node, const Tensor& tensor) {
  Tensor copy = tensor;
  if (has_copy(node, tensor)) copy.data = in_mirror(node, tensor);
  return copy;
}

void CleanCopy::compute(const Node& node) {
  std::map<Tensor*, void*> moved = {{&node.tensor, keep(node)}};
  for (Tensor* source : node.tensor.sources) {
    if (source && has_copy(node, *source)) moved[source] = in_mirror(node, *source);
  }
  const auto swap_all = [&] {
    for (auto& [tensor, data] : moved) std::swap(tensor->data, data);
  };
  swap_all();
  node.compute_with_ggml();
  swap_all();
}

}  // namespace opscope::experiment
