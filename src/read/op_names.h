// Tells ggml's ops from the names that its backends give their work.
#pragma once

#include <string>
#include <vector>

namespace opscope::read {

constexpr size_t kMostFused = 64;

// `RMS_NORM_MUL` or `RMS_NORM+MUL` as its ops, without views. Empty unless all of it is ops.
std::vector<std::string> ops_in_label(std::string_view label);

// The ops that an OpenCL kernel such as `kernel_rms_norm_mul` computes, or else its own name.
std::vector<std::string> ops_of_opencl_kernel(std::string_view kernel);

}  // namespace opscope::read
