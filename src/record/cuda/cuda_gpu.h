// The collector's interface, on CUDA's driver.
#pragma once

#include <memory>

#include "record/device/gpu.h"
#include "record/device/stamp_ring.h"

namespace opscope::record::cuda {

// For the calling thread's current context. Null, after a note to the user, if stamps cannot be run there.
std::unique_ptr<device::Gpu> connect_to_current_device(device::StampRing& ring);

}  // namespace opscope::record::cuda
