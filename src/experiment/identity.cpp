#include "experiment/identity.h"

namespace opscope::experiment {
namespace {

using record::mix;

// Captures of different builds are compared, so this cannot be the standard library's.
uint64_t stable_hash(std::string_view text) {
  uint64_t hash = 0;
  for (const unsigned char byte : text) hash = mix(hash, byte);
  return hash;
}

}  // namespace

uint64_t Identities::of_source(const Tensors& tensors, const Tensor& source) const {
  const Tensor* origin = &source;
  while (origin->op != 0 && tensors.library.is_view_op(origin->op) && origin->sources[0]) origin = origin->sources[0];
  const std::string name = tensors.name_of(*origin);
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
  return is_given_name(name) ? stable_hash(name) : 0;
}

uint64_t Identities::of(const Node& node) {
  const Tensors& tensors = node.tensors;
  const std::string name = tensors.name_of(node.tensor);
  uint64_t identity = stable_hash(tensors.op_of(node.tensor));
  if (const Tensor* weight = tensors.weight_of(node.tensor); weight && is_given_name(tensors.name_of(*weight))) {
    identity = mix(identity, stable_hash(tensors.name_of(*weight)));
  } else if (is_given_name(name)) {
    identity = mix(identity, stable_hash(name));
  } else {
    for (const Tensor* source : node.tensor.sources) {
      if (source && source != &node.tensor) identity = mix(identity, of_source(tensors, *source));
    }
  }
  return by_name_[name] = mix(identity, seen_[identity]++);
}

}  // namespace opscope::experiment
