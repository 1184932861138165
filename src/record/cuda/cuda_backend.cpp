// Gives each instance of the CUDA backend its collector.
#include <utility>

#include "record/core/session.h"
#include "record/cuda/cuda.h"
#include "record/cuda/cuda_gpu.h"
#include "record/cuda/cupti.h"
#include "record/ggml/per_backend.h"
#include "record/ggml/scopes.h"

namespace opscope::record::cuda {
namespace {

using device::Collector;
using device::StampRing;

// Half a second of every op of a fast model.
constexpr size_t kRingWords = size_t{1} << 18;

ggml::PerBackend<Collector> collectors;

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
  if (!is_wanted()) {
    note("cuda-not-asked-for", "On Windows, the ops on CUDA are timed only if you ask for that, with --gpu sampled.");
    return nullptr;
  }
  if (!launches_are_hooked()) {
    note("cuda-hooks",
         "opscope could not get between the CUDA runtime and its driver, so ops on the GPU were not timed.");
    return nullptr;
  }
  if (!stamp_ring()) return nullptr;
  collect_at_end(harvest_stamps);
  device::Mode mode = device::configured_mode();
  if (mode == device::Mode::kExact && !start_tracing()) mode = device::Mode::kEvery;
  return new (std::nothrow) Collector(connect_to_current_device, *stamp_ring(), mode);
}

bool begin_split(const ggml::abi::Backend* backend, const ggml::DeviceSplit& split) {
  static std::atomic<uint32_t> hooked_lease = 0;
  if (const uint32_t lease = leases_started(); hooked_lease.load(std::memory_order_acquire) != lease) {
    const Ticks start = Clock::now();
    hook_running_driver();
    hooked_lease.store(lease, std::memory_order_release);
    ggml::log_task(capture::TaskKind::kOwnSetUp, start);
  }
  active_collector = collectors.find_or_create(backend, create_collector);
  // Between two leases, even the driver's hooks were gone.
  if (active_collector) active_collector->begin_split(split, leases_started() + unseen_graph_changes());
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

void end_all_reduce(const ggml::abi::Backend* backend, Lane& lane) {
  if (Collector* collector = collectors.find(backend)) collector->end_all_reduce(lane);
}

void end_parts(const ggml::abi::Backend* backend) {
  if (Collector* collector = collectors.find(backend)) collector->end_parts();
}

void release(const ggml::abi::Backend* backend) {
  if (collectors.find(backend)) {
    flush_trace(true);
    harvest_stamps();
  }
  collectors.release(backend);
}

}  // namespace

const ggml::DeviceBackend kCudaBackend = {"CUDA",  begin_split, end_split,      abandon_split, after_wait,
                                          release, true,        end_all_reduce, end_parts};

}  // namespace opscope::record::cuda
