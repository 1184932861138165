// Gives each instance of the CUDA backend its collector.
#include <utility>

#include "record/core/session.h"
#include "record/cuda/cuda.h"
#include "record/cuda/cuda_gpu.h"
#include "record/cuda/cupti.h"

namespace opscope::record::cuda {
namespace {

using device::Collector;
using device::StampRing;

// Half a second of every op of a fast model.
constexpr size_t kRingWords = size_t{1} << 18;

struct Instance {
  std::atomic<const ggml::abi::Backend*> backend;
  Collector* collector;
};
std::array<Instance, 64> instances{};

// The memory is the recorder's, and only lent to the driver, so it can be read after CUDA has shut down.
StampRing* stamp_ring() {
  static StampRing* const ring = []() -> StampRing* {
    auto* words = static_cast<uint64_t*>(reserve_memory(kRingWords * sizeof(uint64_t)));
    return words ? new (std::nothrow) StampRing({words, kRingWords}) : nullptr;
  }();
  return ring;
}

Collector* create_collector() {
  if (!stamp_ring()) return nullptr;
  add_harvester([](Lane& lane) { stamp_ring()->harvest(lane.events); });
  device::Mode mode = device::configured_mode();
  if (mode == device::Mode::kExact && !start_tracing()) mode = device::Mode::kEvery;
  return new (std::nothrow) Collector(connect_to_current_device, *stamp_ring(), mode);
}

Collector* collector_of(const ggml::abi::Backend* backend) {
  for (const Instance& instance : instances) {
    if (instance.backend.load(std::memory_order_acquire) == backend) return instance.collector;
  }
  if (!launches_are_hooked()) {
    note("cuda-hooks",
         "The CUDA runtime had found its driver before opscope could step in, so ops on the GPU were not "
         "timed, and its splits only from the host.");
    return nullptr;
  }
  for (Instance& instance : instances) {
    const ggml::abi::Backend* vacant = nullptr;
    if (instance.backend.compare_exchange_strong(vacant, backend)) return instance.collector = create_collector();
  }
  return nullptr;
}

void begin_split(const ggml::abi::Backend* backend, const ggml::DeviceSplit& split) {
  active_collector = collector_of(backend);
  if (active_collector) active_collector->begin_split(split);
}

void end_split() {
  if (Collector* collector = std::exchange(active_collector, nullptr)) collector->end_split();
}

void release(const ggml::abi::Backend* backend) {
  for (Instance& instance : instances) {
    if (instance.backend.load(std::memory_order_acquire) != backend) continue;
    flush_trace(true);
    delete std::exchange(instance.collector, nullptr);
    instance.backend.store(nullptr, std::memory_order_release);
  }
}

}  // namespace

const ggml::DeviceBackend kCudaBackend = {"CUDA", begin_split, end_split, [] { flush_trace(false); }, release};

}  // namespace opscope::record::cuda
