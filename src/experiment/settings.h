// What the environment asks of the experiments.
#pragma once

#include <cstdlib>
#include <optional>
#include <string>

#include "base/text.h"
#include "capture/settings.h"

namespace opscope::experiment {

inline std::optional<std::string> variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value ? std::optional<std::string>(value) : std::nullopt;
}

using base::split_at_commas;

}  // namespace opscope::experiment
