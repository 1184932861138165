// How much of a device's work is timed.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "capture/settings.h"

namespace opscope::record::device {

enum class Mode : uint8_t { kSampled, kEvery, kExact, kOff };

inline Mode configured_mode() {
  const char* setting = std::getenv(capture::kGpuModeVariable);
  const std::string_view name = setting ? setting : "";
  return name == "every" ? Mode::kEvery : name == "exact" ? Mode::kExact : name == "off" ? Mode::kOff : Mode::kSampled;
}

}  // namespace opscope::record::device
