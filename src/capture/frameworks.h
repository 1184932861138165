// Tensor runtimes that opscope does not record, but whose own profilers write traces that it reads.
#pragma once

#include <array>
#include <string_view>

namespace opscope::capture {

struct Framework {
  std::string_view name;
  std::string_view library;  // how the name of its file begins
};

constexpr auto kFrameworks = std::to_array<Framework>({
    {"PyTorch", "libtorch_cpu."},
    {"ONNX Runtime", "onnxruntime_pybind11_state."},
    {"ONNX Runtime", "libonnxruntime."},
    {"JAX", "libjax_common."},
    {"JAX", "xla_extension."},
});

}  // namespace opscope::capture
