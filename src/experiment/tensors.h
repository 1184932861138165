// Reading the values of ggml's tensors, on any backend.
#pragma once

#include <span>
#include <vector>

#include "record/ggml/library.h"
#include "record/hook/installer.h"

namespace opscope::experiment {

using record::ggml::abi::Tensor;

class Tensors {
 public:
  explicit Tensors(const record::Module& module);

  std::string_view op_of(const Tensor& tensor) const { return library.op_description(&tensor); }
  std::string_view type_of(const Tensor& tensor) const { return library.type_name(tensor.type); }
  // Without what the scheduler adds to the name of a copy.
  std::string name_of(const Tensor& tensor) const;
  bool is_in_compute_buffer(const Tensor& tensor) const;
  bool is_product(const Tensor& node) const { return op_of(node).starts_with("MUL_MAT"); }
  // The source that is a weight, or null.
  const Tensor* weight_of(const Tensor& node) const;
  // Its name or, if it has none, its place in its buffer, as in `unnamed-at-4096.weight`.
  std::string weight_name(const Tensor& weight) const;
  bool holds_reals(const Tensor& tensor) const;

  // In the order of its indices. Empty if its type or its buffer does not allow that.
  std::vector<float> values_of(const Tensor& tensor) const;
  // The same for what a node has written, and that part's shape. Of a cache, these are only the new rows.
  std::vector<float> result_of(const Tensor& node, std::array<int64_t, 4>& shape) const;

  // Its bytes as the program set them, if they are in host memory; else null.
  const char* host_bytes(const Tensor& tensor) const;
  // For a row in such bytes.
  bool convert_row(const Tensor& tensor, const char* row, float* values) const;

  const record::ggml::Library& library;

 private:
  struct Traits {
    const char* name;
    int64_t block_elements;
    int64_t interleave;
    size_t block_bytes;
    bool is_quantized;
    void (*to_float)(const void* blocks, float* values, int64_t count);
  };

  const Traits* traits_of(const Tensor& tensor) const;
  // `fetched` keeps what had to be copied from a device.
  const char* bytes_of(const Tensor& tensor, size_t offset, size_t count, std::vector<char>& fetched) const;

  record::Import<const Traits*(int)> traits_;
  record::Import<void(const Tensor*, void*, size_t, size_t)> get_;
};

// False for the names that ggml makes up from a position in the graph.
inline bool is_given_name(std::string_view name) {
  return !name.empty() && !name.starts_with("node_") && !name.starts_with("leaf_") && !name.starts_with(" (");
}

inline const Tensor& root_of(const Tensor& tensor) { return tensor.view_source ? *tensor.view_source : tensor; }

// Keeps a copy of each weight that a buffer repacks, since that cannot be read back.
std::span<const record::Hook> repacking_hooks();

}  // namespace opscope::experiment
