// Roofs of any device that can run two small kernels and copy a buffer.
#pragma once

#include <functional>
#include <vector>

#include "model/roof.h"

namespace opscope::device {

// Every call returns once the device has finished. The kernels are in peak.comp and opencl_peak.cpp.
class ComputeDevice {
 public:
  static constexpr uint32_t kGroupSize = 64;
  static constexpr double kFlopsPerRound = 8 * 4 * 2;
  static constexpr size_t kLinkBytes = size_t{32} << 20;

  virtual ~ComputeDevice() = default;
  virtual size_t buffer_bytes() const = 0;
  // Each round, the threads read the next 16 bytes each.
  virtual void read(uint32_t threads, uint32_t rounds) = 0;
  virtual void multiply_add(uint32_t threads, uint32_t rounds) = 0;
  virtual void copy(bool to_device) = 0;
};

// Larger than any GPU's cache, and small on a processor that only plays a GPU.
constexpr size_t wanted_buffer_bytes(bool is_software) { return size_t{is_software ? 64U : 512U} << 20; }

std::vector<model::Roof> measure_roofs(ComputeDevice& device, const std::string& name);

// The shortest of as many runs as fit a tenth of a second, which also gives the clocks time to rise.
double best_seconds(const std::function<void()>& work);

}  // namespace opscope::device
