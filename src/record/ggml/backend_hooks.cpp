// Graphs, splits and waits. Calls inside one source file of ggml bypass the global offset table, so the hooks on the
// public functions only serve to reach each backend, whose own table of functions is then wrapped.
#include <utility>

#include "capture/barriers.h"
#include "record/ggml/backend_names.h"
#include "record/ggml/device_backend.h"
#include "record/ggml/hooks.h"
#include "record/ggml/per_backend.h"
#include "record/ggml/scopes.h"
#include "record/ggml/tensor_split.h"

namespace opscope::record::ggml {
namespace {

using abi::Backend;
using abi::Graph;

std::atomic<uint64_t> backends_freed = 0;
std::span<const DeviceBackend* const> device_backends;
const Stepping* stepping = nullptr;
bool times_every_device_graph = false;
PerBackend<TensorSplit> tensor_splits;

bool is_asynchronous(const Library& library, Backend* backend) {
  const abi::BackendLayout* layout = library.layout_of(backend);
  return layout && abi::words_of(backend)[layout->synchronize] != nullptr;
}

bool computes_in_host_memory(const Library& library, Backend* backend) {
  void* type = library.default_buffer_type ? library.default_buffer_type(backend) : nullptr;
  return type && library.type_is_host && library.type_is_host(type);
}

void note_untimed_ops(std::string_view backend) {
  static std::atomic<bool> noted = false;
  if (noted.load(std::memory_order_relaxed) || noted.exchange(true)) return;
  note("no-collector",
       "No collector timed the ops on " + std::string(backend) + ", so only its splits and copies were." +
           (backend.starts_with("RPC") ? " Record each server too, and name its capture after the client's."
            : is_safe_to_step(backend) ? " With --step, opscope times its ops a node at a time."
                                       : ""));
}

void note_not_stepped(std::string_view backend) {
  note(
      "not-stepped",
      "The graphs on " + std::string(backend) +
          " ran untouched, so its ops were neither timed nor checked: running them a node at a time could change their "
          "results.");
}

// Once a segment, the first time after the program's own allocations.
void describe_device(Lane& lane, const Library& library, Backend* backend) {
  if (!lane.needs_definition(mix(~address_of(backend), backends_freed.load(std::memory_order_relaxed)))) return;
  abi::Device* device = library.backend_device(backend);
  if (!device) return;
  const std::string_view name = library.backend_name(backend);
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  // Ollama's backends load NVML anew for each answer, which would hold the token up for 15 ms.
  if (is_safe_to_ask_for_memory(name) && !library.is_ollamas) library.device_memory(device, &free_bytes, &total_bytes);
  lane.events.add(capture::DeviceInfo{name, library.device_description(device), free_bytes, total_bytes});
}

// BLAS and its like offer no hook between nodes, keep no state between them and fuse none.
int compute_node_by_node(Call<int>& call, const Library& library, Backend* backend, Graph* graph, SplitScope& split) {
  split.lane.events.add(capture::HostOps{});
  const auto log = [&](uint64_t step) {
    const Ticks now = Clock::now();
    split.lane.leader.add_barrier(now, now, step);
    ++split.end.leader_entries;
  };
  log(capture::barrier_code::kStart);
  int next = 0;
  for (int i = 0; i < graph->node_count; ++i) {
    if (library.is_view_op(graph->nodes[i]->op)) continue;
    abi::Oversized<Graph> piece = library.view_of_node(*graph, i);
    if (const int status = call.proceed(backend, &piece.head); status != 0) return status;
    log(capture::barrier_code::kNode + static_cast<uint64_t>(i - std::exchange(next, i + 1)));
  }
  return 0;
}

int hand_over(Call<int>& call, const DeviceSplit& work, Backend* backend) {
  const Library& library = work.library;
  const bool is_queued = is_asynchronous(library, backend);
  const auto compute_and_wait = [&](Graph& piece) {
    const int status = call.proceed(backend, &piece);
    if (is_queued) library.synchronize(backend);
    return status;
  };
  const bool is_on_host = !is_queued && computes_in_host_memory(library, backend);
  return takeover({work, library.backend_name(backend), is_on_host, compute_and_wait});
}

TensorSplit* tensor_split_of(Backend* backend, std::string_view name, const Graph& graph) {
  if (!is_split_over_devices(name) || device_backends.empty() || graph.node_count == 1) return nullptr;
  return tensor_splits.find_or_create(backend, [] { return new (std::nothrow) TensorSplit; });
}

// The steps of an all-reduce are too many to be worth a look each.
bool wants_graph(Backend* /*backend*/, Graph* graph) {
  return !this_thread.tensor_split || !TensorSplit::is_step_of_all_reduce(*graph);
}

// Once a device of a tensor split has been met, the hook in its own table sees all of its parts.
bool wants_direct_graph(Backend* backend, Graph* graph) {
  return !this_thread.tensor_split || (wants_graph(backend, graph) && !this_thread.tensor_split->has_met(backend));
}

int compute_part(Call<int>& call, TensorSplit& whole, Backend* backend, Graph& graph) {
  whole.begin_part(backend, graph);
  const int status = call.proceed();
  whole.end_part(backend, graph);
  return status;
}

int on_compute_split(Call<int>& call, Backend* backend, Graph* graph) {
  if (hooks_are_withdrawn()) restore(call.module, backend);
  leave_abandoned_graph();
  const GraphScope whole(*graph);
  const Outermost outermost(this_thread.split);
  if (!outermost && this_thread.tensor_split && graph->node_count > 0)
    return compute_part(call, *this_thread.tensor_split, backend, *graph);
  Lane* lane = outermost && graph->node_count > 0 ? begin_activity(false) : nullptr;
  const Library* library = lane ? Library::of(call.module) : nullptr;
  if (!library) return call.proceed();

  if (library->is_ollamas) describe_device(*lane, *library, backend);
  const std::string_view name = library->backend_name(backend);
  const auto when = is_asynchronous(*library, backend) ? SplitScope::Nodes::kLast : SplitScope::Nodes::kFirst;
  SplitScope split(*lane, *library, announce_backend(*lane, *library, backend), *graph, when);
  const DeviceSplit work{*lane,        *library,
                         *graph,       this_thread.graph_serial,
                         sampling_era, std::exchange(this_thread.queued_upload_bytes, 0)};
  const bool is_queued = when == SplitScope::Nodes::kLast;
  if (takeover && is_safe_to_step(name)) return split.end.status = hand_over(call, work, backend);
  if (!is_queued && name != "CPU" && (stepping || computes_in_host_memory(*library, backend)) &&
      is_safe_to_step(name)) {
    return split.end.status = compute_node_by_node(call, *library, backend, graph, split);
  }
  if (name == "CPU" && !is_queued) return split.end.status = call.proceed();
  if (const DeviceBackend* device = find_device_backend(name); device && device->begin_split(backend, work)) {
    this_thread.abandon_split = device->abandon_split;
    split.end.status = call.proceed();
    if (std::exchange(this_thread.abandon_split, nullptr)) device->end_split();
  } else if (TensorSplit* parts = tensor_split_of(backend, name, *graph)) {
    parts->begin(work, times_every_device_graph);
    split.end.status = call.proceed();
    parts->end();
    if (!parts->has_collectors()) stepping ? note_not_stepped(name) : note_untimed_ops(name);
  } else if (is_queued && stepping && is_safe_to_step(name)) {
    split.end.status = stepping->compute(backend, work, [&](Graph& piece) { return call.proceed(backend, &piece); });
  } else {
    takeover || stepping ? note_not_stepped(name) : note_untimed_ops(name);
    split.end.status = call.proceed();
  }
  if (is_queued) busy_backends.add(backend);
  return split.end.status;
}

bool wants_wait(Backend* backend) { return busy_backends.has(backend) || hooks_are_withdrawn(); }

void on_synchronize(Call<void>& call, Backend* backend) {
  if (hooks_are_withdrawn()) restore(call.module, backend);
  if (this_thread.split || !busy_backends.remove(backend)) return call.proceed();
  const Outermost outermost(this_thread.transfer);
  this_thread.queued_upload_bytes = 0;
  // These are looked up first, while the device is still busy. Afterwards it would be waiting for the next token.
  const Library* library = Library::of(call.module);
  if (!library) return call.proceed();
  const DeviceBackend* device = find_device_backend(library->backend_name(backend));
  const int64_t start_ns = monotonic_ns();
  const Ticks start = Clock::now();
  call.proceed();
  const Ticks end = Clock::now();
  if (Lane* lane = outermost ? event_lane() : nullptr)
    lane->events.add(capture::Wait{start, end - start, announce_backend(*lane, *library, backend)});
  if (device) return device->after_wait(backend, start_ns);
  if (const TensorSplit* parts = tensor_splits.find(backend)) parts->after_wait(start_ns);
}

void on_event_synchronize(Call<void>& call) {
  const Outermost outermost(this_thread.transfer);
  const Ticks start = Clock::now();
  call.proceed();
  Lane* lane = outermost && !this_thread.split ? event_lane() : nullptr;
  if (lane) lane->events.add(capture::Wait{start, Clock::now() - start, 0});
}

void on_free(Call<void>& call, Backend* backend) {
  drop_abandoned_split();
  for (const DeviceBackend* device : device_backends) device->before_free(backend);
  if (stepping) stepping->before_free(backend);
  this_thread.tensor_split = nullptr;
  tensor_splits.release(backend);
  // Freeing a backend waits for its work.
  Lane* lane = busy_backends.remove(backend) ? event_lane() : nullptr;
  if (lane) lane->events.add(capture::Wait{Clock::now(), 0, address_of(backend)});
  call.proceed();
  backends_freed.fetch_add(1, std::memory_order_relaxed);
}

// This runs before each token, but has work only for a new backend, in a new segment, or after the hooks were away.
void prepare_backend(Lane& lane, const Library& library, Backend* backend) {
  const uint64_t hooks_era = 2 * uint64_t{withdrawals()} + (hooks_are_withdrawn() ? 1 : 0);
  if (!backend || !lane.needs_definition(mix(mix(address_of(backend), backend_generation()), hooks_era))) return;
  watch_backend(library, backend);
  describe_device(lane, library, backend);
}

// A model's loader makes a backend only to upload weights through it. And Ollama's scheduler is inside its stripped
// program, so there a backend is seen only as its own library creates it.
Backend* on_create(Call<Backend*>& call) {
  Backend* backend = call.proceed();
  const Library* library = backend && event_lane() ? Library::of(call.module) : nullptr;
  if (library) watch_backend(*library, backend);
  return backend;
}

int on_compute_scheduled(Call<int>& call, abi::Scheduler* scheduler) {
  leave_abandoned_graph();
  Lane* lane = event_lane();
  const Library* library = lane ? Library::of(call.module) : nullptr;
  if (lane && !library) return call.proceed();
  for (int i = 0; library && i < library->backend_count(scheduler); ++i)
    prepare_backend(*lane, *library, library->backend_at(scheduler, i));
  const GraphScope whole(layout_serial(scheduler));
  return call.proceed();
}

int on_compute_directly(Call<int>& call, Backend* backend) {
  leave_abandoned_graph();
  const bool is_new_member = this_thread.tensor_split && !this_thread.tensor_split->has_met(backend);
  Lane* lane = !this_thread.graph || is_new_member ? event_lane() : nullptr;
  const Library* library = lane ? Library::of(call.module) : nullptr;
  if (lane && !library) return call.proceed();
  if (library) prepare_backend(*lane, *library, backend);
  const GraphScope whole;
  return call.proceed();
}

constexpr std::array kHooks = {
    Hook{"ggml_backend_sched_graph_compute", kForward<on_compute_scheduled>},
    Hook{"ggml_backend_sched_graph_compute_async", kForward<on_compute_scheduled>},
    Hook{"ggml_backend_graph_compute", kForward<on_compute_directly>},
    Hook{"ggml_backend_graph_compute_async", kForwardIf<on_compute_directly, wants_direct_graph>},
    Hook{"ggml_backend_dev_init", kForward<on_create>},
    Hook{"ggml_backend_cuda_init", kForward<on_create>},
    Hook{"ggml_backend_vk_init", kForward<on_create>},
    Hook{"ggml_backend_event_synchronize", kForward<on_event_synchronize>},
};

}  // namespace

void watch_backend(const Library& library, Backend* backend) {
  const abi::BackendLayout* layout = library.layout_of(backend);
  if (!layout) {
    note("unknown-backend-layout",
         "This ggml's backend interface is newer than opscope knows, so only graphs and the CPU's ops were recorded. "
         "Update opscope.");
    return;
  }
  void** words = abi::words_of(backend);
  void* const before = words[layout->graph_compute];
  wrap_entry(words[layout->graph_compute], kForwardIf<on_compute_split, wants_graph>, wrapping_for(library));
  if (words[layout->graph_compute] == before) return;
  wrap_entry(words[layout->synchronize], kForwardIf<on_synchronize, wants_wait>, wrapping_for(library));
  wrap_entry(words[layout->free], kForward<on_free>, wrapping_for(library));
  watch_backend_copies(library, backend, *layout);
}

uint64_t announce_backend(Lane& lane, const Library& library, Backend* backend) {
  const uint64_t handle = address_of(backend);
  if (lane.needs_definition(mix(handle, backends_freed.load(std::memory_order_relaxed)))) {
    lane.events.add(capture::BackendInfo{handle, library.backend_name(backend), is_asynchronous(library, backend)});
  }
  return handle;
}

uint64_t backend_generation() { return backends_freed.load(std::memory_order_relaxed); }

const DeviceBackend* find_device_backend(std::string_view name) {
  for (const DeviceBackend* candidate : device_backends) {
    if (name.starts_with(candidate->name_prefix)) return candidate;
  }
  return nullptr;
}

void set_device_backends(std::span<const DeviceBackend* const> backends, const Stepping* step, bool times_every_graph) {
  times_every_device_graph = times_every_graph;
  device_backends = backends;
  stepping = step;
}

std::span<const Hook> backend_hooks() { return kHooks; }

}  // namespace opscope::record::ggml
