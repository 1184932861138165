// Arrays of numbers in files: stable-diffusion.cpp's `.tensor` and NumPy's `.npy`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace opscope::tensor {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr int64_t kMaxValues = int64_t{1} << 27;

struct Tensor {
  std::string name;
  std::vector<int64_t> shape;  // slowest dimension first, as in NumPy; ggml lists them the other way round
  std::vector<double> values;
  bool holds_integers = false;
};

bool is_npy(std::string_view bytes);
// The format has no signature, so this checks that the header fits the length.
bool is_ggml_tensor(std::string_view bytes);

// Both throw an error with the cause.
Tensor parse_npy(std::string_view bytes);
Tensor parse_ggml_tensor(std::string_view bytes);

// Both write f32.
std::string to_npy(const Tensor& tensor);
std::string to_ggml_tensor(const Tensor& tensor);

}  // namespace opscope::tensor
