// The experiments compile this into other people's programs, so it does without fmt.
#include <bit>

#include "tensor/tensor_file.h"

namespace opscope::tensor {
namespace {

void put_bits(std::string& bytes, uint64_t bits, size_t count) {
  for (size_t i = 0; i < count; ++i) bytes += static_cast<char>(bits >> (8 * i));
}

std::string with_values(std::string bytes, const Tensor& tensor) {
  for (const double value : tensor.values) put_bits(bytes, std::bit_cast<uint32_t>(static_cast<float>(value)), 4);
  return bytes;
}

}  // namespace

std::string to_npy(const Tensor& tensor) {
  constexpr size_t kPreambleBytes = 10;
  constexpr size_t kAlignment = 64;
  std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (";
  for (const int64_t extent : tensor.shape) header += std::to_string(extent) + ", ";
  header += "), }";
  header.append(kAlignment - 1 - (kPreambleBytes + header.size()) % kAlignment, ' ').push_back('\n');
  std::string bytes(kNpyMagic);
  put_bits(bytes, 1, 2);
  put_bits(bytes, header.size(), 2);
  return with_values(bytes + header, tensor);
}

std::string to_ggml_tensor(const Tensor& tensor) {
  const std::vector<int64_t> shape = tensor.shape.empty() ? std::vector<int64_t>{1} : tensor.shape;
  std::string bytes;
  put_bits(bytes, shape.size(), 4);
  put_bits(bytes, tensor.name.size(), 4);
  put_bits(bytes, 0, 4);
  for (auto extent = shape.rbegin(); extent != shape.rend(); ++extent)
    put_bits(bytes, static_cast<uint64_t>(*extent), 4);
  return with_values(bytes + tensor.name, tensor);
}

}  // namespace opscope::tensor
