// Newer builds of ggml give a split a new uid whenever the scheduler lays its graph out, so a split that is run again
// need not be read again. This gives older builds the same.
#include "record/ggml/hooks.h"

namespace opscope::record::ggml {
namespace {

std::atomic<uint64_t> layouts = 0;
// Shows that this scheduler's caller does go through these hooks.
constinit thread_local const abi::Scheduler* last_allocated = nullptr;

// Serves functions of one or two arguments, which return nothing or a bool.
bool on_layout(Original<bool(abi::Scheduler*, void*)> original, abi::Scheduler* scheduler, void* graph) {
  layouts.fetch_add(1, std::memory_order_relaxed);
  return original.call(scheduler, graph);
}

bool on_allocate(Original<bool(abi::Scheduler*, void*)> original, abi::Scheduler* scheduler, void* graph) {
  last_allocated = scheduler;
  return on_layout(original, scheduler, graph);
}

constexpr std::array kHooks = {
    Hook{.symbol = "ggml_backend_sched_alloc_graph", .wrap = kWrap<on_allocate>, .only_in_tables = true},
    Hook{.symbol = "ggml_backend_sched_reserve", .wrap = kWrap<on_layout>, .only_in_tables = true},
    Hook{.symbol = "ggml_backend_sched_reset", .wrap = kWrap<on_layout>, .only_in_tables = true},
};

}  // namespace

uint64_t layout_serial(const abi::Scheduler* scheduler) {
  return scheduler == last_allocated && !hooks_were_ever_withdrawn() ? layouts.load(std::memory_order_relaxed) : 0;
}

std::span<const Hook> schedule_hooks() { return kHooks; }

}  // namespace opscope::record::ggml
