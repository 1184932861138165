// Measures this machine's roofs.
#pragma once

#include <functional>
#include <vector>

#include "model/roof.h"

namespace opscope::device {

// Told the fraction done.
using Progress = std::function<void(double)>;

// For 1, 2, 4, … threads, up to every core that the process may use.
std::vector<model::Roof> measure_cpu(const Progress& progress);

// Empty if there is no driver or no device. Throws std::runtime_error if a device fails or is too full.
std::vector<model::Roof> measure_cuda(const Progress& progress);

// Tells this machine, with the cores that may be used, from others that share a home directory.
std::string machine_key();

}  // namespace opscope::device
