// Times the ops of any backend by running sampled splits a node at a time, with a wait after each.
#pragma once

#include "record/ggml/device_backend.h"

namespace opscope::record::device {

extern const ggml::Stepping kStepping;

}  // namespace opscope::record::device
