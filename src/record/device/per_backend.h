// One collector for each instance of a backend, found without a lock.
#pragma once

#include <array>
#include <atomic>
#include <utility>

#include "record/ggml/abi.h"

namespace opscope::record::device {

// ggml lets one thread at a time use a backend, so only the claiming of places is shared.
template <class Collector>
class PerBackend {
 public:
  Collector* find(const ggml::abi::Backend* backend) const {
    for (const Instance& instance : instances_) {
      if (instance.backend.load(std::memory_order_acquire) == backend) return instance.collector;
    }
    return nullptr;
  }

  // `create()` may return null, and is then asked again the next time.
  template <class Create>
  Collector* find_or_create(const ggml::abi::Backend* backend, Create create) {
    if (Collector* known = find(backend)) return known;
    for (Instance& instance : instances_) {
      const ggml::abi::Backend* vacant = nullptr;
      if (!instance.backend.compare_exchange_strong(vacant, backend)) continue;
      Collector* created = instance.collector = create();
      if (!created) instance.backend.store(nullptr, std::memory_order_release);
      return created;
    }
    return nullptr;
  }

  void release(const ggml::abi::Backend* backend) {
    for (Instance& instance : instances_) {
      if (instance.backend.load(std::memory_order_acquire) != backend) continue;
      delete std::exchange(instance.collector, nullptr);
      instance.backend.store(nullptr, std::memory_order_release);
    }
  }

 private:
  struct Instance {
    std::atomic<const ggml::abi::Backend*> backend;
    Collector* collector;
  };
  std::array<Instance, 64> instances_{};
};

}  // namespace opscope::record::device
