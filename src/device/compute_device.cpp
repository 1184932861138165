#include "device/compute_device.h"

#include <algorithm>
#include <chrono>

namespace opscope::device {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_of(const std::function<void()>& work) {
  const auto start = Clock::now();
  work();
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Grows the work until a launch costs little beside it, but stays far from any driver's watchdog.
double measure_flops(ComputeDevice& device) {
  constexpr double kEnoughSeconds = 0.01;
  constexpr uint32_t kMostThreads = 1U << 20;
  uint32_t threads = 1U << 10;
  uint32_t rounds = 256;
  const auto work = [&] { device.multiply_add(threads, rounds); };
  work();
  while (rounds < 1U << 15 && seconds_of(work) < kEnoughSeconds) (threads < kMostThreads ? threads : rounds) *= 2;
  return ComputeDevice::kFlopsPerRound * threads * rounds / best_seconds(work);
}

}  // namespace

double best_seconds(const std::function<void()>& work) {
  double best = 1e9;
  const auto end = Clock::now() + std::chrono::milliseconds(100);
  for (int run = 0; run < 3 || Clock::now() < end; ++run) best = std::min(best, seconds_of(work));
  return best;
}

std::vector<model::Roof> measure_roofs(ComputeDevice& device, const std::string& name) {
  namespace roof = model::roof;
  constexpr uint32_t kReadsPerThread = 16;
  const auto threads = static_cast<uint32_t>(device.buffer_bytes() / 16 / kReadsPerThread) & -ComputeDevice::kGroupSize;
  std::vector<model::Roof> roofs;
  const auto add = [&](std::string_view kind, double per_second) {
    roofs.push_back({name, std::string(kind), per_second});
  };
  add(roof::kMemory, 16.0 * kReadsPerThread * threads / best_seconds([&] { device.read(threads, kReadsPerThread); }));
  add(roof::kDeviceToHost, ComputeDevice::kLinkBytes / best_seconds([&] { device.copy(false); }));
  add(roof::kHostToDevice, ComputeDevice::kLinkBytes / best_seconds([&] { device.copy(true); }));
  add(roof::kF32, measure_flops(device));
  return roofs;
}

}  // namespace opscope::device
