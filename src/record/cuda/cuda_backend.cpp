// Gives each instance of the CUDA backend its collector.
#include <utility>

#include "record/core/session.h"
#include "record/cuda/cuda.h"
#include "record/cuda/cuda_gpu.h"
#include "record/cuda/cupti.h"
#include "record/device/per_backend.h"

namespace opscope::record::cuda {
namespace {

using device::Collector;
using device::StampRing;

// Half a second of every op of a fast model.
constexpr size_t kRingWords = size_t{1} << 18;

device::PerBackend<Collector> collectors;

// The memory is the recorder's, and only lent to the driver, so it can be read after CUDA has shut down.
StampRing* stamp_ring() {
  static StampRing* const ring = []() -> StampRing* {
    auto* words = static_cast<uint64_t*>(reserve_memory(kRingWords * sizeof(uint64_t)));
    return words ? new (std::nothrow) StampRing({words, kRingWords}) : nullptr;
  }();
  return ring;
}

void harvest_stamps() {
  Lane* lane = stamp_ring()->has_entries() ? current_lane() : nullptr;
  if (lane) stamp_ring()->harvest(lane->events);
}

Collector* create_collector() {
  if (!launches_are_hooked()) {
    note("cuda-hooks", "The CUDA runtime had found its driver before opscope could step in.");
    return nullptr;
  }
  if (!stamp_ring()) return nullptr;
  collect_at_end(harvest_stamps);
  device::Mode mode = device::configured_mode();
  if (mode == device::Mode::kExact && !start_tracing()) mode = device::Mode::kEvery;
  return new (std::nothrow) Collector(connect_to_current_device, *stamp_ring(), mode);
}

bool begin_split(const ggml::abi::Backend* backend, const ggml::DeviceSplit& split) {
  // Graphs may have changed unseen since, and a clone of the old one would compute something else.
  if (hooks_were_ever_withdrawn()) return false;
  active_collector = collectors.find_or_create(backend, create_collector);
  if (active_collector) active_collector->begin_split(split);
  return active_collector != nullptr;
}

void end_split() {
  Collector* collector = std::exchange(active_collector, nullptr);
  if (!collector) return;
  collector->end_split();
  harvest_stamps();
}

void abandon_split() {
  if (Collector* collector = std::exchange(active_collector, nullptr)) collector->abandon_split();
}

void after_wait(const ggml::abi::Backend* backend, int64_t wait_start_ns) {
  if (Collector* collector = collectors.find(backend)) {
    collector->saw_wait(wait_start_ns);
    // A server may now stay idle until it is killed.
    harvest_stamps();
  }
  flush_trace(false);
}

void release(const ggml::abi::Backend* backend) {
  if (collectors.find(backend)) {
    flush_trace(true);
    harvest_stamps();
  }
  collectors.release(backend);
}

}  // namespace

const ggml::DeviceBackend kCudaBackend = {"CUDA", begin_split, end_split, abandon_split, after_wait, release};

}  // namespace opscope::record::cuda
