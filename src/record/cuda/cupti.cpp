#include "record/cuda/cupti.h"

#include <cstdlib>
#include <string>
#include <utility>

#include "capture/device_records.h"
#include "record/core/session.h"
#include "record/cuda/vendor_library.h"

namespace opscope::record::cuda {
namespace {

constexpr size_t kBufferBytes = size_t{1} << 20;
constexpr int64_t kFlushPeriodNs = 50'000'000;
constexpr size_t kMaxNameBytes = 4096;

using BufferRequested = void(uint8_t**, size_t*, size_t*);
using BufferCompleted = void(void*, uint32_t, uint8_t*, size_t, size_t);

struct Cupti {
  void* library = open_cupti();
  VendorFunction<void**, void (*)(void*, int, uint32_t, const void*), void*> subscribe{library, "cuptiSubscribe"};
  VendorFunction<void*> unsubscribe{library, "cuptiUnsubscribe"};
  VendorFunction<BufferRequested*, BufferCompleted*> set_callbacks{library, "cuptiActivityRegisterCallbacks"};
  VendorFunction<int> enable{library, "cuptiActivityEnable"};
  VendorFunction<uint32_t> flush{library, "cuptiActivityFlushAll"};
  VendorFunction<uint8_t*, size_t, abi::KernelActivity**> next_record{library, "cuptiActivityGetNextRecord"};
};

const Cupti& cupti() {
  static const Cupti instance;
  return instance;
}

std::atomic<bool> tracing = false;
std::atomic<int64_t> last_flush_ns = 0;
uint32_t traced_generation = 0;

void provide_buffer(uint8_t** buffer, size_t* bytes, size_t* max_records) {
  *buffer = static_cast<uint8_t*>(std::malloc(kBufferBytes));
  *bytes = *buffer ? kBufferBytes : 0;
  *max_records = 0;
}

void take_buffer(void* /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*capacity*/, size_t bytes) {
  // CUPTI keeps one copy of each name. A lane's own memory of definitions is too small for a program's kernels.
  std::array<const char*, 256> defined{};
  Lane* lane = begin_activity(false);
  for (abi::KernelActivity* kernel = nullptr; lane && cupti().next_record(buffer, bytes, &kernel);) {
    const bool timed =
        kernel->kind == abi::kConcurrentKernelActivity && kernel->start_ns != 0 && kernel->end_ns >= kernel->start_ns;
    if (!timed || !kernel->name) continue;
    const auto id = static_cast<uint32_t>(mix(address_of(kernel->name), 0));
    if (std::exchange(defined[id % defined.size()], kernel->name) != kernel->name) {
      lane->events.add(capture::KernelName{id, {kernel->name, strnlen(kernel->name, kMaxNameBytes)}});
    }
    lane->events.add(capture::KernelActivity{
        id, kernel->device, kernel->correlation, kernel->start_ns, kernel->end_ns - kernel->start_ns, kernel->grid,
        kernel->block, kernel->registers, kernel->static_shared_bytes, kernel->dynamic_shared_bytes, kernel->stream,
        static_cast<uint32_t>(kernel->graph_node)});
  }
  std::free(buffer);
}

bool give_up(const std::string& reason) {
  note("no-cupti", "--gpu exact " + reason + " Ops were timed with stamps on every graph instead.");
  return false;
}

bool subscribe() {
  const Cupti& api = cupti();
  if (!api.library) {
    return give_up(
        "needs CUPTI, and libcupti.so was not found: install the CUDA toolkit or PyPI's nvidia-cuda-cupti, and "
        "if need be set OPSCOPE_CUPTI to the library's path.");
  }
  // No callback is enabled. Subscribing is how a process's one user of CUPTI is decided.
  void* subscriber = nullptr;
  const abi::Result result = api.subscribe.result(
      &subscriber, [](void*, int, uint32_t, const void*) {}, nullptr);
  if (result == abi::kMultipleSubscribers) return give_up("needs CUPTI, which another tool in this process is using.");
  if (result != abi::kSuccess || !api.set_callbacks(provide_buffer, take_buffer) ||
      !api.enable(abi::kConcurrentKernelActivity)) {
    if (result == abi::kSuccess) api.unsubscribe(subscriber);
    return give_up("needs CUPTI, which refused to trace kernels; it may not suit this driver or GPU.");
  }
  traced_generation = fork_generation();
  tracing.store(true);
  // Registered after CUDA's own handler, so it runs while the driver still answers.
  std::atexit([] { flush_trace(true); });
  return true;
}

}  // namespace

bool start_tracing() {
  static const bool started = subscribe();
  return started;
}

void flush_trace(bool even_if_recent) {
  if (!tracing.load() || traced_generation != fork_generation()) return;
  if (!even_if_recent && monotonic_ns() - last_flush_ns.load() < kFlushPeriodNs) return;
  cupti().flush(even_if_recent ? abi::kForcedFlush : 0);
  last_flush_ns.store(monotonic_ns());
}

}  // namespace opscope::record::cuda
