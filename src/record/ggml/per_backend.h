// One collector for each instance of a backend, found without a lock.
#pragma once

#include <array>
#include <atomic>
#include <utility>

#include "record/ggml/abi.h"

namespace opscope::record::ggml {

// ggml lets one thread at a time use a backend, so only the claiming of places is shared.
template <class Collector>
class PerBackend {
 public:
  Collector* find(const abi::Backend* backend) const {
    for (const Instance& instance : instances_) {
      if (instance.backend.load(std::memory_order_acquire) == backend) return instance.collector;
    }
    return nullptr;
  }

  // `create()` may return null, and is then asked again the next time.
  template <class Create>
  Collector* find_or_create(const abi::Backend* backend, Create create) {
    if (Collector* known = find(backend)) return known;
    for (Instance& instance : instances_) {
      const abi::Backend* vacant = nullptr;
      if (!instance.backend.compare_exchange_strong(vacant, backend)) continue;
      Collector* created = instance.collector = create();
      if (!created) instance.backend.store(nullptr, std::memory_order_release);
      return created;
    }
    return nullptr;
  }

  // A collector whose split is still open belongs to another thread, which an exception has taken out of that split.
  // It is left for that thread to find.
  void release(const abi::Backend* backend) {
    for (Instance& instance : instances_) {
      if (instance.backend.load(std::memory_order_acquire) != backend) continue;
      Collector* collector = std::exchange(instance.collector, nullptr);
      if constexpr (requires { collector->is_in_split(); }) {
        if (collector && collector->is_in_split()) collector = nullptr;
      }
      delete collector;
      instance.backend.store(nullptr, std::memory_order_release);
    }
  }

 private:
  struct Instance {
    std::atomic<const abi::Backend*> backend;
    Collector* collector;
  };
  std::array<Instance, 64> instances_{};
};

}  // namespace opscope::record::ggml
