// Reads any supported file into the model.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "model/trace.h"

namespace opscope::read {

// Told the fraction done, from time to time.
using Progress = std::function<void(double)>;

// `path` may be "-" for standard input. Both throw an error with the cause and the next step.
model::Trace read_file(const std::string& path, const Progress& progress = {});
model::Trace read_bytes(std::span<const uint8_t> bytes, const Progress& progress = {});

}  // namespace opscope::read
