#include "record/device/node_hook.h"

#include "record/core/session.h"
#include "record/device/node_observer.h"

namespace opscope::record::device {
namespace {

constinit thread_local NodeFollower* follower = nullptr;

using IsEmpty = bool(const ggml::abi::Tensor*);

__attribute__((noinline)) bool follow(IsEmpty* is_empty, const ggml::abi::Tensor* tensor) {
  follower->saw_node(tensor);
  return is_empty(tensor);
}

// CUDA's backend asks about every node before each token, while the device is idle, so both ways are tail calls.
bool on_is_empty(Original<IsEmpty> original, const ggml::abi::Tensor* tensor) {
  return follower ? follow(original.call, tensor) : original.call(tensor);
}

bool has_device_backend(const Module& module) {
  return module.own_symbol("ggml_backend_cuda_reg") || module.own_symbol("ggml_backend_vk_reg") ||
         module.own_symbol("ggml_backend_opencl_reg");
}

constexpr std::array kHooks = {Hook{"ggml_is_empty", kWrap<on_is_empty>, has_device_backend, node_observer}};

}  // namespace

std::span<const Hook> node_hooks() { return kHooks; }

void NodeFollower::start(const ggml::Library& library, const ggml::abi::Graph& graph) {
  stop();
  cursor_.emplace(graph, DoesWork{&library});
  follower = this;
  opscope_node_followers.fetch_add(1, std::memory_order_relaxed);
}

void NodeFollower::stop() {
  if (follower == this) follower = nullptr;
  if (cursor_) opscope_node_followers.fetch_sub(1, std::memory_order_relaxed);
  cursor_.reset();
}

bool NodeFollower::was_followed() const {
  if (!saw_any_node_) {
    note("no-node-cursor",
         "This build's GPU backend does not ask ggml about its nodes in a way that opscope can see, so its launches "
         "could not be tied to ops. Build ggml with -DBUILD_SHARED_LIBS=ON, or run with --gpu off --step.");
  }
  return saw_any_node_;
}

}  // namespace opscope::record::device

// Only the observer's assembly refers to these.
__attribute__((used)) std::atomic<int> opscope_node_followers = 0;

__attribute__((used)) void opscope_observe_node(const void* node) {
  using namespace opscope::record;
  if (device::follower) device::follower->saw_node(static_cast<const ggml::abi::Tensor*>(node));
}
