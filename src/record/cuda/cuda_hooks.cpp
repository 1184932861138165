// Hooks at the level of the driver, which serve a shared CUDA runtime, a static one and cuBLAS alike. They all open
// the driver themselves, ask the loader for cuGetProcAddress, and ask that for the rest.
#include "record/core/session.h"
#include "record/cuda/abi.h"
#include "record/cuda/cuda.h"
#include "record/cuda/vendor_library.h"
#include "record/ggml/scopes.h"

namespace opscope::record::cuda {
namespace {

using abi::kSuccess;
using abi::Result;
using capture::TaskKind;
using device::Collector;
using device::Launch;
using ggml::log_task;
using Word = uint64_t;

std::atomic<bool> launch_function_hooked = false;
std::atomic<uint32_t> unseen_changes = 0;
constinit thread_local Ticks capture_start = 0;

device::GraphStore* active_graphs() { return active_collector ? active_collector->graphs() : nullptr; }

// The graphs within a tensor split's all-reduce are never cloned, so they may change as they like.
bool is_change_unseen() {
  if (!active_collector && !ggml::this_thread.tensor_split) unseen_changes.fetch_add(1);
  return !active_collector;
}

template <class Call>
Result watch_launch(void* stream, const Launch& launch, Call call) {
  Collector* collector = active_collector;
  if (!collector) return call();
  collector->before_launch(stream);
  const Result result = call();
  if (result == kSuccess) collector->after_launch(launch);
  return result;
}

// Also serves the cooperative launch, which lacks only the last argument.
Result on_launch(
    Original<Result(void*, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, void*, void**, void**)>
        original,
    void* function, uint32_t grid_x, uint32_t grid_y, uint32_t grid_z, uint32_t block_x, uint32_t block_y,
    uint32_t block_z, uint32_t shared_bytes, void* stream, void** arguments, void** extra) {
  return watch_launch(stream, {function, nullptr, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes},
                      [&] {
                        return original.call(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes,
                                             stream, arguments, extra);
                      });
}

Result on_launch_ex(Original<Result(const abi::LaunchConfig*, void*, void**, void**)> original,
                    const abi::LaunchConfig* config, void* function, void** arguments, void** extra) {
  const auto call = [&] { return original.call(config, function, arguments, extra); };
  return config ? watch_launch(config->stream, {function, nullptr, config->grid, config->block, config->shared_bytes},
                               call)
                : call();
}

// Copies and fills take up to six words, of which the stream is the last.
template <size_t kStreamArgument, bool kIsCopy>
Result on_transfer(Original<Result(void*, void*, void*, void*, void*, void*)> original, void* a, void* b, void* c,
                   void* d, void* e, void* f) {
  return watch_launch(std::array{a, b, c, d, e, f}[kStreamArgument], {nullptr, kIsCopy ? "memcpy" : "memset"},
                      [&] { return original.call(a, b, c, d, e, f); });
}

Result on_begin_capture(Original<Result(void*, Word)> original, void* stream, Word mode) {
  if (active_collector) active_collector->capture_began(stream);
  capture_start = Clock::now();
  return original.call(stream, mode);
}

Result on_end_capture(Original<Result(void*, void**)> original, void* stream, void** graph) {
  if (!active_collector) return original.call(stream, graph);
  active_collector->capture_ending();
  const Result result = original.call(stream, graph);
  active_collector->capture_ended(result == kSuccess && graph ? *graph : nullptr);
  log_task(TaskKind::kGraphCapture, capture_start);
  return result;
}

// Every version of these two begins with the executable and the graph.
Result on_instantiate(Original<Result(void**, void*, Word, Word, Word)> original, void** executable, void* graph,
                      Word a, Word b, Word c) {
  const Ticks start = Clock::now();
  const Result result = original.call(executable, graph, a, b, c);
  if (is_change_unseen()) return result;
  log_task(TaskKind::kGraphInstantiate, start);
  if (result != kSuccess || !active_graphs()) return result;
  // The handle may be that of one that was destroyed unseen.
  active_graphs()->forget(*executable);
  active_graphs()->executable_set(*executable, graph);
  return result;
}

Result on_update(Original<Result(void*, void*, Word, Word)> original, void* executable, void* graph, Word a, Word b) {
  const Ticks start = Clock::now();
  const Result result = original.call(executable, graph, a, b);
  if (is_change_unseen()) return result;
  log_task(TaskKind::kGraphUpdate, start);
  if (active_graphs()) active_graphs()->executable_set(executable, result == kSuccess ? graph : nullptr);
  return result;
}

Result on_graph_launch(Original<Result(void*, void*)> original, void* executable, void* stream) {
  // With some hooks gone, the graph may have changed unseen, and a clone of the old one would compute something else.
  if (!active_collector || active_collector->has_lost_hooks()) return original.call(executable, stream);
  void* chosen = active_collector->before_graph_launch(executable, stream);
  // A tensor split launches hundreds of graphs for each token.
  const bool is_logged = !ggml::this_thread.tensor_split;
  const Ticks start = is_logged ? Clock::now() : 0;
  Result result = original.call(chosen, stream);
  if (result != kSuccess && chosen != executable) {
    active_collector->clone_failed(executable);
    result = original.call(executable, stream);
  }
  if (is_logged) log_task(TaskKind::kGraphLaunch, start);
  return result;
}

Result on_executable_changed(Original<Result(void*, Word, Word)> original, void* executable, Word a, Word b) {
  if (active_graphs()) active_graphs()->forget(executable);
  return original.call(executable, a, b);
}

// Newer builds destroy a graph as soon as it has an executable.
Result on_destroy_graph(Original<Result(void*)> original, void* graph) {
  return active_graphs() && active_graphs()->take_over(graph) ? kSuccess : original.call(graph);
}

// Old builds edit a captured graph in place, and then update its executable.
Result on_node_changed(Original<Result(void*, void*)> original, void* node, void* parameters) {
  if (active_graphs()) active_graphs()->outdate_clones();
  return original.call(node, parameters);
}

void note_no_gpu() {
  note("no-gpu",
       "This program has a CUDA backend, but the driver found no usable GPU, so nothing ran on one. "
       "Check nvidia-smi and CUDA_VISIBLE_DEVICES.");
}

Result on_init(Original<Result(unsigned)> original, unsigned flags) {
  const Result result = original.call(flags);
  if (result != kSuccess) note_no_gpu();
  return result;
}

// The runtime may give up on a driver without initialising it.
Result on_count_devices(Original<Result(int*)> original, int* count) {
  constexpr Result kInsufficientDriver = 35;
  const Result result = original.call(count);
  if (result == kInsufficientDriver) {
    note("old-driver",
         "The NVIDIA driver is older than this program's CUDA runtime, so nothing ran on a GPU. Update the driver, or "
         "use a build for the CUDA version that nvidia-smi shows.");
  } else if (result != kSuccess) {
    note_no_gpu();
  }
  return result;
}

void* replacement_for(std::string_view name, void* function, const Module* module);

Result on_get_address(Original<Result(const char*, void**, int, Word, void*)> original, const char* name,
                      void** function, int version, Word flags, void* status) {
  const Result result = original.call(name, function, version, flags, status);
  if (result == kSuccess && name && function && *function)
    *function = replacement_for(name, *function, original.module);
  return result;
}

constexpr std::array kDriverHooks = {
    Hook{"cuGetProcAddress", kWrap<on_get_address>},
    Hook{"cuInit", kWrap<on_init>},
    Hook{"cuLaunchKernel", kWrap<on_launch>},
    Hook{"cuLaunchCooperativeKernel", kWrap<on_launch>},
    Hook{"cuLaunchKernelEx", kWrap<on_launch_ex>},
    Hook{"cuMemcpyAsync", kWrap<on_transfer<3, true>>},
    Hook{"cuMemcpyDtoDAsync", kWrap<on_transfer<3, true>>},
    Hook{"cuMemcpyHtoDAsync", kWrap<on_transfer<3, true>>},
    Hook{"cuMemcpyDtoHAsync", kWrap<on_transfer<3, true>>},
    Hook{"cuMemcpy2DAsync", kWrap<on_transfer<1, true>>},
    Hook{"cuMemcpy3DAsync", kWrap<on_transfer<1, true>>},
    Hook{"cuMemsetD8Async", kWrap<on_transfer<3, false>>},
    Hook{"cuStreamBeginCapture", kWrap<on_begin_capture>},
    Hook{"cuStreamEndCapture", kWrap<on_end_capture>},
    Hook{"cuGraphInstantiate", kWrap<on_instantiate>},
    Hook{"cuGraphInstantiateWithFlags", kWrap<on_instantiate>},
    Hook{"cuGraphInstantiateWithParams", kWrap<on_instantiate>},
    Hook{"cuGraphExecUpdate", kWrap<on_update>},
    Hook{"cuGraphLaunch", kWrap<on_graph_launch>},
    Hook{"cuGraphExecDestroy", kWrap<on_executable_changed>},
    Hook{"cuGraphExecKernelNodeSetParams", kWrap<on_executable_changed>},
    Hook{"cuGraphKernelNodeSetParams", kWrap<on_node_changed>},
    Hook{"cuGraphDestroy", kWrap<on_destroy_graph>},
};

// Exported names carry suffixes such as _v2 and _ptsz.
void* replacement_for(std::string_view name, void* function, const Module* module) {
  name = name.substr(0, name.find('_'));
  for (const Hook& hook : kDriverHooks) {
    if (name != hook.symbol) continue;
    if (name == "cuGetProcAddress" || name == "cuLaunchKernel") launch_function_hooked.store(true);
    return hook.wrap(function, module);
  }
  return function;
}

void* on_lookup(Original<void*(void*, const char*)> original, void* library, const char* name) {
  // A tail call, so that RTLD_NEXT still means the caller's next.
  if (!is_name(name) || name[0] != 'c' || name[1] != 'u') return original.call(library, name);
  void* function = original.call(library, name);
  return function ? replacement_for(name, function, original.module) : nullptr;
}

bool is_cuda_backend(const Module& module) { return module.own_symbol("ggml_backend_cuda_reg") != nullptr; }

bool has_cuda_runtime(const Module& module) {
  return is_cuda_backend(module) || module.library_name().starts_with("cudart") ||
         module.library_name().starts_with("cublas");
}

constexpr std::array kHooks = {
    Hook{kLookupFunction, kWrap<on_lookup>, has_cuda_runtime},
    Hook{"cudaGetDeviceCount", kWrap<on_count_devices>, is_cuda_backend},
};

// The driver has several functions for one name: for each version of its arguments, and for each kind of default
// stream.
std::vector<void*> addresses_of(void* driver, const char* name) {
  constexpr std::array kVersions = {3020,  4000,  7000,  9000,  10000, 10010, 10020,
                                    11000, 11030, 11040, 11060, 12000, 13000};
  constexpr Word kPerThreadStream = 2;
  const VendorFunction<const char*, void**, int, Word, void*> newer(driver, "cuGetProcAddress_v2");
  const VendorFunction<const char*, void**, int, Word, void*> older(driver, "cuGetProcAddress");
  std::vector<void*> addresses;
  for (const char* suffix : {"", "_v2"})
    addresses.push_back(find_function(driver, (std::string(name) + suffix).c_str()));
  for (const int version : kVersions) {
    for (const Word flags : {Word{0}, kPerThreadStream})
      (newer.exists() ? newer : older)(name, &addresses.emplace_back(), version, flags, nullptr);
  }
  std::erase(addresses, nullptr);
  return addresses;
}

}  // namespace

void hook_running_driver() {
  void* driver = find_cuda_driver();
  if (!driver) return;
  std::map<void*, Wrapper> functions;
  for (const Hook& hook : kDriverHooks) {
    for (void* address : addresses_of(driver, hook.symbol)) functions[address] = hook.wrap;
  }
  for (void* function : redirect_kept_addresses(has_cuda_runtime, functions)) {
    if (functions[function] == kWrap<on_launch> || functions[function] == kWrap<on_get_address>)
      launch_function_hooked.store(true);
  }
}

bool is_wanted() {
  static const bool wanted = times_cuda_unasked() || std::getenv(capture::kGpuModeVariable);
  return wanted;
}

uint32_t unseen_graph_changes() { return unseen_changes.load(); }

bool launches_are_hooked() { return launch_function_hooked.load(); }

std::span<const Hook> cuda_hooks() { return kHooks; }

}  // namespace opscope::record::cuda
