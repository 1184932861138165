// Where experiments join the recorder. They are a library of their own, which the default recorder never loads.
#pragma once

#include "record/ggml/device_backend.h"
#include "record/hook/installer.h"

namespace opscope::record {

struct Experiments {
  std::span<const Hook> ggml_hooks;
  std::span<const Hook> opencl_hooks;
  ggml::Takeover* compute_split = nullptr;
};

// Each build of the recorder links one definition. Nothing if none was asked for.
const Experiments* chosen_experiments();

}  // namespace opscope::record
