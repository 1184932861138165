// What the three forms of llama.cpp's cross-backend profiler share.
#pragma once

#include "analyze/profile/profile.h"

namespace opscope::write {

struct ProfilerBackend {
  std::string name;
  bool on_device = false;
};

// By their id there: in the scheduler's order, with the CPU last.
std::vector<ProfilerBackend> profiler_backends(const analyze::Profile& profile);
size_t id_of(const std::vector<ProfilerBackend>& backends, const std::string& name);

// As ggml lays a tensor out, where the file gave no strides.
std::array<int64_t, 4> strides_of(const model::Tensor& tensor);

}  // namespace opscope::write
