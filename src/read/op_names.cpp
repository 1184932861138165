#include "read/op_names.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "model/ggml_ids.h"

namespace opscope::read {
namespace {

constexpr size_t kLongestOpName = 32;

// The longest op's name that the text begins with, up to an underscore.
std::string_view leading_op(std::string_view text) {
  for (size_t length = std::min(text.size(), kLongestOpName); length > 0; --length) {
    const std::string_view name = text.substr(0, length);
    const bool ends_word = length == text.size() || text[length] == '_' || text[length] == '+';
    if (ends_word && (model::ggml::op_id(name) || model::ggml::sub_op_named(name))) return name;
  }
  return {};
}

// Kernels that are not simply named after their op. The first that fits wins.
constexpr std::array<std::pair<std::string_view, std::string_view>, 17> kKernelStems = {{
    {"MUL_MV_ID", "MUL_MAT_ID"},
    {"GEMM_MOE", "MUL_MAT_ID"},
    {"GEMV_MOE", "MUL_MAT_ID"},
    {"MOE_", "MUL_MAT_ID"},
    {"MUL_MV", "MUL_MAT"},
    {"MUL_MM", "MUL_MAT"},
    {"GEMM", "MUL_MAT"},
    {"GEMV", "MUL_MAT"},
    // These prepare a product's input.
    {"TRANSPOSE", "MUL_MAT"},
    {"QUANT_A", "MUL_MAT"},
    {"FLASH_ATTN", "FLASH_ATTN_EXT"},
    {"SOFTMAX", "SOFT_MAX"},
    {"CONV2D", "CONV_2D"},
    {"RMS_NORM_MUL", "RMS_NORM+MUL"},
    {"GROUP_NORM_MUL_ADD", "GROUP_NORM+MUL+ADD"},
    {"NORM_MUL_ADD", "NORM+MUL+ADD"},
    {"TSEMBD", "TIMESTEP_EMBEDDING"},
}};

}  // namespace

std::vector<std::string> ops_in_label(std::string_view label) {
  std::vector<std::string> ops;
  while (!label.empty()) {
    const std::string_view op = leading_op(label);
    if (op.empty() || ops.size() == kMostFused) return {};
    if (op != "VIEW" && op != "RESHAPE") ops.emplace_back(op);
    label.remove_prefix(std::min(op.size() + 1, label.size()));
  }
  return ops;
}

std::vector<std::string> ops_of_opencl_kernel(std::string_view kernel) {
  std::string stem(kernel.substr(kernel.starts_with("kernel_") ? 7 : 0));
  stem = base::upper_case(stem);
  for (const auto& [start, ops] : kKernelStems) {
    if (stem.starts_with(start)) return ops_in_label(ops);
  }
  const std::string_view op = leading_op(stem);
  return {std::string(op.empty() ? kernel : op)};
}

}  // namespace opscope::read
