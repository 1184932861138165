#include "record/ggml/backend_names.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>

namespace opscope::record::ggml {
namespace {

// As in `CUDA0` and `RPC1[host:port]`.
bool is_of_family(std::string_view backend, std::initializer_list<std::string_view> families) {
  return std::ranges::count(families, backend.substr(0, backend.find_first_of("0123456789["))) > 0;
}

}  // namespace

bool is_safe_to_step(std::string_view backend) {
  // With this option a node may start streams that only a later node joins.
  if (is_of_family(backend, {"CUDA", "ROCm", "MUSA"})) {
    const char* forks = std::getenv("GGML_CUDA_GRAPH_OPT");
    return !forks || std::strtol(forks, nullptr, 10) != 1;
  }
  return is_of_family(backend, {"CPU", "BLAS", "ZenDNN", "zDNN", "OpenCL", "Vulkan", "SYCL", "RPC"});
}

bool is_safe_to_ask_for_memory(std::string_view backend) { return !is_of_family(backend, {"SYCL"}); }

}  // namespace opscope::record::ggml
