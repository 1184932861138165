// Ops on the CPU. The leader logs where each op ends. In a graph whose threads are timed, every thread logs the
// barriers that it passes, and the reader lines those up with the leader's log.

#include <string>
#include <tuple>
#include <utility>

#include "base/x86_features.h"
#include "record/ggml/cpu_leader.h"
#include "record/ggml/device_backend.h"
#include "record/ggml/hooks.h"

namespace opscope::record::ggml {
namespace {

// Which hooks a build's loop over the nodes really reaches. Compilers may inline calls within one source file.
struct Reach {
  int nodes = 0;
  int barriers = 0;
  int callbacks = 0;
};

struct CpuThread {
  Reach* trial = nullptr;
  int32_t index = 0;
  // What this thread's worker stream has last been told.
  const Lane* told_lane = nullptr;
  const void* told_pool = nullptr;
  uint32_t told_segment = 0;
  int32_t told_index = 0;
};
constinit thread_local CpuThread cpu_thread;

// Set once any build is found to have ggml_barrier inlined around OpenMP's barrier.
std::atomic<bool> use_openmp_barriers = false;

bool is_cpu_backend(const Module& module) { return module.own_symbol("ggml_graph_plan") != nullptr; }

// The vector instructions that this processor has and this build does not use.
std::string unused_instructions([[maybe_unused]] const Module& module) {
  std::string unused;
#if defined(__x86_64__)
  const base::X86Features cpu = base::find_x86_features();
  const std::array<std::tuple<const char*, const char*, bool>, 3> features = {{
      {"AVX2", "ggml_cpu_has_avx2", cpu.avx2},
      {"AVX-512", "ggml_cpu_has_avx512", cpu.avx512f},
      {"VNNI", "ggml_cpu_has_avx512_vnni", cpu.avx512vnni},
  }};
  for (const auto& [name, question, present] : features) {
    const Import<int()> build_has(module, question);
    if (present && build_has && !build_has()) unused.append(unused.empty() ? "" : ", ").append(name);
  }
#endif
  return unused;
}

struct CpuLibrary {
  explicit CpuLibrary(const Module& module) : unused(unused_instructions(module)) {
    const Library* library = Library::of(&module);
    const Import<abi::Oversized<abi::Plan>(abi::Graph*, int, void*)> make_plan(module, "ggml_graph_plan");
    const Import<int(abi::Graph*, abi::Plan*)> compute(module, "ggml_graph_compute");
    if (!library || !make_plan || !compute) return;
    const TrialGraph trial(*library);
    if (!trial.graph) return;
    abi::Oversized<abi::Plan> plan = make_plan(trial.graph, 1, nullptr);
    abi::Plan& head = plan.head;
    std::array<uint8_t, 4096> work{};
    if (head.threads != 1 || head.pool || head.abort_callback || head.work_bytes > work.size()) return;
    head.work = work.data();
    head.abort_data = &reach;
    head.abort_callback = [](void* data) { return ++static_cast<Reach*>(data)->callbacks < 0; };
    cpu_thread.trial = &reach;
    timed_teams.fetch_add(1, std::memory_order_relaxed);
    compute(trial.graph, &head);
    timed_teams.fetch_sub(1, std::memory_order_relaxed);
    cpu_thread.trial = nullptr;
    for (const char* barrier : {"GOMP_barrier", "__kmpc_barrier", "_vcomp_barrier"})
      uses_openmp = uses_openmp || module.imports(barrier) || module.embedded(barrier);
    if (reach.barriers == 0 && uses_openmp) use_openmp_barriers.store(true);
  }

  bool has_barriers(int threads) const { return reach.barriers > 0 || (uses_openmp && threads > 1); }

  std::string unused;
  Reach reach;
  bool uses_openmp = false;
};

void note_missing_hooks(const CpuLibrary& cpu, int threads) {
  if (cpu.reach.callbacks == 0) {
    note("no-cpu-ops",
         "This ggml's CPU backend runs its graphs in a way that opscope does not know, so its ops were "
         "not timed. Update opscope.");
  } else if (cpu.reach.nodes == 0) {
    note("no-node-hook",
         "This build has ggml's per-node hook inlined, so fused ops were told apart by their shapes "
         "alone. Build ggml without link-time optimisation to be certain of them.");
  } else if (threads > 1 && !cpu.has_barriers(threads)) {
    note("no-barrier-hook",
         "This build has ggml_barrier inlined, so ops were timed but each thread's work and wait "
         "were not. Build ggml with OpenMP, or on Linux with GCC, to get those too.");
  }
}

int lead_graph(Call<int>& call, const Library& library, SplitScope& split, abi::Plan* plan) {
  const auto* cpu = per_module<CpuLibrary>(call.module);
  if (cpu) note_missing_hooks(*cpu, plan->threads);
  if (!cpu || cpu->reach.callbacks == 0) return call.proceed();
  if (!cpu->unused.empty() && split.lane.needs_definition(address_of(cpu))) {
    split.lane.events.add(capture::UnusedInstructions{cpu->unused});
  }
  const CpuLeader leader(split, library, *plan, cpu->has_barriers(plan->threads));
  return call.proceed();
}

int on_compute(Call<int>& call, abi::Graph* graph, abi::Plan* plan) {
  const Library* library = event_lane() ? Library::of(call.module) : nullptr;
  if (!library || graph->node_count == 0) return call.proceed();
  const GraphScope whole(*graph);
  const Outermost outermost(this_thread.split);
  if (Lane* lane = outermost ? begin_activity(false) : nullptr) {
    SplitScope split(*lane, *library, 0, *graph, SplitScope::Nodes::kFirst);
    if (takeover) {
      const DeviceSplit work{*lane, *library, *graph, this_thread.graph_serial, sampling_era};
      return split.end.status = takeover({work, "CPU", true, [&](abi::Graph& piece) { return call.proceed(&piece); }});
    }
    return split.end.status = lead_graph(call, *library, split, plan);
  }
  SplitScope* split = this_thread.open_split;
  if (split && &split->graph == graph && !leading.leader) return lead_graph(call, *library, *split, plan);
  // A graph that an op computes for itself is part of that op.
  const LeaderState outer = std::exchange(leading, {});
  const int status = call.proceed();
  leading = outer;
  return status;
}

bool any_team_is_timed() { return timed_teams.load(std::memory_order_relaxed) > 0; }
bool wants_node(abi::ComputeParameters* /*parameters*/, const abi::Tensor* node) {
  return !CpuLeader::name_plainly(node) && (leading.leader || any_team_is_timed());
}
bool wants_barrier() { return leading.op_is_done || any_team_is_timed(); }
bool wants_openmp_barrier() { return use_openmp_barriers.load(std::memory_order_relaxed) && wants_barrier(); }

void on_node(Call<void, kFewStackWords>& call, abi::ComputeParameters* parameters, abi::Tensor* node) {
  CpuThread& thread = cpu_thread;
  if (leading.leader) {
    leading.leader->begin_node(node);
  } else if (thread.trial) {
    ++thread.trial->nodes;
  } else {
    thread.index = parameters->thread_index;
  }
  call.proceed();
}

// A DLL calls its own per-node hook directly. But just before that, it asks ggml's base whether the node is empty.
bool hides_node_hook(const Module& module) {
  return is_cpu_backend(module) && !module.own_symbol("ggml_cpu_extra_compute_forward") &&
         !module.own_symbol("ggml_is_empty");
}

bool wants_question() { return leading.leader || cpu_thread.trial; }

void on_is_empty(const Module* /*module*/, const abi::Tensor* node) {
  if (!leading.leader) {
    ++cpu_thread.trial->nodes;
    return;
  }
  // An op may ask about other tensors too.
  const bool begins_op = leading.op_is_done || !leading.current->node;
  if (begins_op && !CpuLeader::name_plainly(node)) leading.leader->begin_node(node);
}

int on_thread_number(Call<int, kFewStackWords>& call) { return cpu_thread.index = call.proceed(); }

[[gnu::noinline]] void log_workers_barrier(Ticks arrived, Ticks left, const void* pool) {
  CpuThread& thread = cpu_thread;
  Lane* lane = current_lane();
  if (!lane) return;
  const uint32_t segment = current_segment();
  if (lane != thread.told_lane || pool != thread.told_pool || segment != thread.told_segment ||
      thread.index != thread.told_index) {
    lane->worker.add_control(capture::Control::kPool, address_of(thread.told_pool = pool));
    lane->worker.add_control(capture::Control::kThreadIndex, static_cast<uint64_t>(thread.told_index = thread.index));
    thread.told_lane = lane;
    thread.told_segment = segment;
  }
  lane->worker.add_barrier(arrived, left);
}

__attribute__((always_inline)) inline void time_barrier(Call<void, kFewStackWords>& call, const void* pool) {
  const Ticks arrived = any_team_is_timed() ? Clock::now() : 0;
  call.proceed();
  const Ticks left = Clock::now();
  if (CpuLeader::end_held_op(left)) return;
  leading.leader ? leading.leader->pass_barrier(arrived, left, pool) : log_workers_barrier(arrived, left, pool);
}

__attribute__((always_inline)) inline void on_barrier(Call<void, kFewStackWords>& call, void* pool) {
  if (cpu_thread.trial) ++cpu_thread.trial->barriers;
  if (cpu_thread.trial || use_openmp_barriers.load(std::memory_order_relaxed)) return call.proceed();
  time_barrier(call, pool);
}

__attribute__((always_inline)) inline void on_openmp_barrier(Call<void, kFewStackWords>& call) {
  time_barrier(call, nullptr);
}

constexpr std::array kHooks = {
    Hook{"ggml_graph_compute", kForward<on_compute>},
    Hook{"ggml_cpu_extra_compute_forward", kForwardIf<on_node, wants_node>},
    Hook{"ggml_barrier", kForwardIf<on_barrier, wants_barrier>},
    Hook{"GOMP_barrier", kForwardIf<on_openmp_barrier, wants_openmp_barrier>, is_cpu_backend},
    Hook{"__kmpc_barrier", kForwardIf<on_openmp_barrier, wants_openmp_barrier>, is_cpu_backend},
    Hook{"_vcomp_barrier", kForwardIf<on_openmp_barrier, wants_openmp_barrier>, is_cpu_backend},
    Hook{.symbol = "ggml_is_empty",
         .wrap = kWatch<on_is_empty, wants_question>,
         .wanted_in = hides_node_hook,
         .only_in_tables = true},
    Hook{.symbol = "omp_get_thread_num",
         .wrap = kForward<on_thread_number>,
         .wanted_in = hides_node_hook,
         .only_in_tables = true},
};

}  // namespace

std::span<const Hook> cpu_hooks() { return kHooks; }

}  // namespace opscope::record::ggml
