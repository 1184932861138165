// Newer builds of ggml give a split a new uid whenever the scheduler lays its graph out, so a split that is run again
// need not be read again. This gives older builds the same.
#include "record/ggml/hooks.h"

namespace opscope::record::ggml {
namespace {

std::atomic<uint64_t> layouts = 0;
// Shows that this scheduler's caller does go through these hooks.
constinit thread_local const abi::Scheduler* last_allocated = nullptr;
constinit thread_local uint32_t withdrawals_at_allocation = 0;

void on_layout(const Module* /*module*/) { layouts.fetch_add(1, std::memory_order_relaxed); }

void on_allocate(const Module* module, abi::Scheduler* scheduler) {
  last_allocated = scheduler;
  withdrawals_at_allocation = withdrawals();
  on_layout(module);
}

constexpr std::array kHooks = {
    Hook{.symbol = "ggml_backend_sched_alloc_graph", .wrap = kWatch<on_allocate>, .only_in_tables = true},
    Hook{.symbol = "ggml_backend_sched_reserve", .wrap = kWatch<on_layout>, .only_in_tables = true},
    Hook{.symbol = "ggml_backend_sched_reset", .wrap = kWatch<on_layout>, .only_in_tables = true},
};

}  // namespace

uint64_t layout_serial(const abi::Scheduler* scheduler) {
  return scheduler == last_allocated && withdrawals() == withdrawals_at_allocation
             ? layouts.load(std::memory_order_relaxed)
             : 0;
}

std::span<const Hook> schedule_hooks() { return kHooks; }

}  // namespace opscope::record::ggml
