#include "record/device/node_hook.h"

#include "record/core/session.h"
#include "record/device/node_observer.h"

namespace opscope::record::device {
namespace {

constinit thread_local NodeFollower* follower = nullptr;

// CUDA's backend asks about every node before each token, while the device is idle, so this decides without a call.
bool is_following() { return follower != nullptr; }

void on_is_empty(const Module* /*module*/, const ggml::abi::Tensor* tensor) { follower->saw_node(tensor); }

bool has_device_backend(const Module& module) {
  return module.own_symbol("ggml_backend_cuda_reg") || module.own_symbol("ggml_backend_vk_reg") ||
         module.own_symbol("ggml_backend_opencl_reg");
}

constexpr std::array kHooks = {
    Hook{"ggml_is_empty", kWatch<on_is_empty, is_following>, has_device_backend, node_observer}};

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
