#include "record/cuda/cuda_gpu.h"

#include <algorithm>
#include <string>

#include "record/core/session.h"
#include "record/cuda/stamp_kernels.h"
#include "record/cuda/vendor_library.h"

namespace opscope::record::cuda {
namespace {

using device::GpuExecutable;
using device::GpuGraphNode;
using device::GpuStream;

template <class... Arguments>
using Function = VendorFunction<Arguments...>;

// RTLD_NOLOAD: CUDA is never started in a process that has not started it.
struct Driver {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  Function<void**> current_context{library, "cuCtxGetCurrent"};
  Function<void*> push_context{library, "cuCtxPushCurrent_v2"};
  Function<void**> pop_context{library, "cuCtxPopCurrent_v2"};
  Function<int*> current_device{library, "cuCtxGetDevice"};
  Function<void**, const void*> load_module{library, "cuModuleLoadData"};
  Function<void*> unload_module{library, "cuModuleUnload"};
  Function<void**, void*, const char*> find_function{library, "cuModuleGetFunction"};
  Function<uint64_t*, size_t> allocate{library, "cuMemAlloc_v2"};
  Function<uint64_t> free{library, "cuMemFree_v2"};
  Function<void*, size_t, unsigned> register_memory{library, "cuMemHostRegister_v2"};
  Function<uint64_t*, void*, unsigned> device_address{library, "cuMemHostGetDevicePointer_v2"};
  Function<void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**> launch{
      library, "cuLaunchKernel"};
  Function<const char**, void*> function_name{library, "cuFuncGetName"};
  Function<int*, int, void*> function_attribute{library, "cuFuncGetAttribute"};
  Function<void**, void*> function_of_kernel{library, "cuKernelGetFunction"};
  Function<void*, int*, uint64_t*, void**, void* const**, size_t*> capture_info_v2{library,
                                                                                   "cuStreamGetCaptureInfo_v2"};
  Function<void*, int*, uint64_t*, void**, void* const**, const void**, size_t*> capture_info_v3{
      library, "cuStreamGetCaptureInfo_v3"};
  Function<void**, unsigned> create_graph{library, "cuGraphCreate"};
  Function<void*, void*, const abi::KernelNode*> set_parameters{library, "cuGraphExecKernelNodeSetParams"};
  Function<void*, void*> launch_graph{library, "cuGraphLaunch"};
  Function<void**, void*> clone_graph{library, "cuGraphClone"};
  Function<void*> destroy_graph{library, "cuGraphDestroy"};
  Function<void**, void*, void*> find_in_clone{library, "cuGraphNodeFindInClone"};
  Function<void*, void**, size_t*> root_nodes{library, "cuGraphGetRootNodes"};
  Function<void**, void*, void* const*, size_t, const abi::KernelNode*> add_kernel{library, "cuGraphAddKernelNode"};
  Function<void*, void* const*, void* const*, size_t> add_edges{library, "cuGraphAddDependencies"};
  Function<void**, void*, uint64_t> instantiate{library, "cuGraphInstantiateWithFlags"};
  Function<void*, void*, void**, int*> update{library, "cuGraphExecUpdate"};
  Function<void*> destroy_executable{library, "cuGraphExecDestroy"};
};

const Driver& driver() {
  static const Driver instance;
  return instance;
}

// With several GPUs, the program may have left another's context current.
class InContext {
 public:
  explicit InContext(void* context) {
    void* current = nullptr;
    pushed_ = driver().current_context(&current) && current != context && driver().push_context(context);
  }
  ~InContext() {
    void* popped = nullptr;
    if (pushed_) driver().pop_context(&popped);
  }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;

 private:
  bool pushed_;
};

class CudaGpu final : public device::Gpu {
 public:
  CudaGpu() = default;
  CudaGpu(const CudaGpu&) = delete;
  CudaGpu& operator=(const CudaGpu&) = delete;

  // The backend has waited for its stream by the time that it is freed.
  ~CudaGpu() override {
    if (!context_) return;
    const InContext scope(context_);
    for (const LoneKernel& lone : {start_graph_, end_graph_}) {
      if (lone.executable) cu_.destroy_executable(lone.executable);
      if (lone.graph) cu_.destroy_graph(lone.graph);
    }
    if (slots_ != 0) cu_.free(slots_);
    if (module_) cu_.unload_module(module_);
  }

  // Returns the name of the step that failed, or null.
  const char* connect(std::span<uint64_t> ring) {
    if (!cu_.current_context(&context_) || !context_ || !cu_.current_device(&device_))
      return "find the current context";
    if (!cu_.load_module(&module_, kStampKernels) || !cu_.find_function(&start_, module_, "opscope_start") ||
        !cu_.find_function(&stamp_, module_, "opscope_stamp") || !cu_.find_function(&end_, module_, "opscope_end")) {
      return "compile its timing kernels";
    }
    if (!cu_.allocate(&slots_, kSlots * sizeof(uint64_t))) return "allocate 256 KiB on the device";
    // This fails, harmlessly, for every backend but the first.
    cu_.register_memory(ring.data(), ring.size_bytes(), abi::kRegisterPortableAndMapped);
    ring_ = ring.data();
    return cu_.device_address(&ring_on_device_, ring.data(), 0) ? nullptr : "share memory with the device";
  }

  uint32_t device_index() const override { return static_cast<uint32_t>(device_); }

  device::KernelFacts describe(void* function) override {
    const InContext scope(context_);
    const char* name = nullptr;
    device::KernelFacts facts;
    // Newer runtimes launch a CUkernel in the place of a CUfunction.
    if (void* loaded = nullptr; !cu_.function_attribute(&facts.registers, abi::kRegistersAttribute, function)) {
      if (!cu_.function_of_kernel(&loaded, function)) return {};
      function = loaded;
      cu_.function_attribute(&facts.registers, abi::kRegistersAttribute, function);
    }
    cu_.function_attribute(&facts.static_shared_bytes, abi::kSharedBytesAttribute, function);
    if (cu_.function_name(&name, function) && name) facts.name = name;
    return facts;
  }

  bool stamp_start(GpuStream stream, uint32_t tag, bool before_graph) override {
    return launch_stamp(start_, stream, capture::stamp::kStart, tag, before_graph ? &start_graph_ : nullptr);
  }
  bool stamp(GpuStream stream, uint32_t slot) override { return launch_stamp(stamp_, stream, slot, 0, nullptr); }

  bool stamp_end(GpuStream stream, uint32_t tag, std::span<uint64_t> out, bool after_graph) override {
    constexpr unsigned kBlockThreads = 128;
    const InContext scope(context_);
    uint64_t destination = ring_on_device_ + static_cast<uint64_t>(out.data() - ring_) * sizeof(uint64_t);
    auto count = static_cast<unsigned>(out.size());
    std::array<void*, 3> arguments = {&slots_, &destination, &count};
    const abi::KernelNode kernel{
        end_,   {(count + kBlockThreads - 1) / kBlockThreads, 1, 1}, {kBlockThreads, 1, 1}, tag, arguments.data(),
        nullptr};
    return launch(kernel, stream, after_graph ? &end_graph_ : nullptr);
  }

  GpuGraphNode last_captured_node(GpuStream stream) override {
    int status = 0;
    void* const* nodes = nullptr;
    const void* edges = nullptr;
    size_t count = 0;
    const bool known = cu_.capture_info_v3(stream, &status, nullptr, nullptr, &nodes, &edges, &count) ||
                       cu_.capture_info_v2(stream, &status, nullptr, nullptr, &nodes, &count);
    return known && count == 1 ? nodes[0] : nullptr;
  }

  GpuExecutable clone_with_stamps(void* graph, uint32_t first_slot, std::span<const GpuGraphNode> op_ends,
                                  GpuExecutable outdated) override {
    const InContext scope(context_);
    void* clone = nullptr;
    const bool stamped = cu_.clone_graph(&clone, graph) && add_start_stamps(clone, first_slot) &&
                         add_side_stamps(clone, first_slot, op_ends);
    // Instantiating a graph with side stamps takes several tokens' time; updating one takes a fraction.
    GpuGraphNode culprit = nullptr;
    int why_not = 0;
    GpuExecutable executable = outdated;
    if (!stamped || !outdated || !cu_.update(outdated, clone, &culprit, &why_not)) {
      if (outdated) cu_.destroy_executable(outdated);
      if (!stamped || !cu_.instantiate(&executable, clone, 0)) executable = nullptr;
    }
    if (clone) cu_.destroy_graph(clone);
    return executable;
  }

  void destroy_executable(GpuExecutable executable) override { cu_.destroy_executable(executable); }
  void destroy_graph(void* graph) override { cu_.destroy_graph(graph); }

 private:
  // Once plain kernels have been launched on a second stream, the driver leaves longer gaps within every graph, which
  // slows a token by a tenth. A program's later contexts may launch nothing but graphs, so a stamp must be one too.
  struct LoneKernel {
    void* graph = nullptr;
    GpuGraphNode node = nullptr;
    GpuExecutable executable = nullptr;
  };

  bool launch(const abi::KernelNode& kernel, GpuStream stream, LoneKernel* as_graph) const {
    if (!as_graph) {
      return cu_.launch(kernel.function, kernel.grid[0], 1, 1, kernel.block[0], 1, 1, kernel.shared_bytes, stream,
                        kernel.arguments, nullptr);
    }
    auto& [graph, node, executable] = *as_graph;
    if (!graph && cu_.create_graph(&graph, 0) && cu_.add_kernel(&node, graph, nullptr, 0, &kernel))
      cu_.instantiate(&executable, graph, 0);
    return executable && cu_.set_parameters(executable, node, &kernel) && cu_.launch_graph(executable, stream);
  }

  bool launch_stamp(void* function, GpuStream stream, uint32_t slot, uint32_t tag, LoneKernel* as_graph) {
    const InContext scope(context_);
    uint64_t address = slots_ + slot * sizeof(uint64_t);
    void* argument = &address;
    return launch({function, {1, 1, 1}, {1, 1, 1}, tag, &argument, nullptr}, stream, as_graph);
  }

  GpuGraphNode add_stamp_node(void* graph, uint32_t slot, std::span<const GpuGraphNode> after) {
    uint64_t address = slots_ + slot * sizeof(uint64_t);
    void* argument = &address;
    const abi::KernelNode parameters{stamp_, {1, 1, 1}, {1, 1, 1}, 0, &argument, nullptr};
    GpuGraphNode node = nullptr;
    return cu_.add_kernel(&node, graph, after.data(), after.size(), &parameters) ? node : nullptr;
  }

  bool add_start_stamps(void* clone, uint32_t first_slot) {
    std::array<GpuGraphNode, 2> roots{};
    size_t root_count = roots.size();
    if (!cu_.root_nodes(clone, roots.data(), &root_count) || root_count != 1) return false;
    const bool opens_split = first_slot == capture::stamp::kOpsStart;
    GpuGraphNode start = opens_split ? add_stamp_node(clone, capture::stamp::kStart, {}) : nullptr;
    if (opens_split && !start) return false;
    GpuGraphNode ops_start = add_stamp_node(clone, first_slot, {&start, opens_split ? 1U : 0U});
    return ops_start && cu_.add_edges(clone, &ops_start, roots.data(), 1);
  }

  // Nothing depends on these, so they run beside the next op.
  bool add_side_stamps(void* clone, uint32_t first_slot, std::span<const GpuGraphNode> op_ends) {
    uint32_t slot = first_slot + 1;
    for (GpuGraphNode original : op_ends) {
      GpuGraphNode op_end = nullptr;
      if (!cu_.find_in_clone(&op_end, original, clone) || !add_stamp_node(clone, slot++, {&op_end, 1})) return false;
    }
    return true;
  }

  const Driver& cu_ = driver();
  void* context_ = nullptr;
  void* module_ = nullptr;
  void* start_ = nullptr;
  void* stamp_ = nullptr;
  void* end_ = nullptr;
  LoneKernel start_graph_;
  LoneKernel end_graph_;
  const uint64_t* ring_ = nullptr;
  uint64_t ring_on_device_ = 0;
  uint64_t slots_ = 0;
  int device_ = 0;
};

}  // namespace

std::unique_ptr<device::Gpu> connect_to_current_device(device::StampRing& ring) {
  auto gpu = std::make_unique<CudaGpu>();
  const char* failed_step = gpu->connect(ring.memory());
  if (!failed_step) return gpu;
  note("cuda-stamps",
       std::string("opscope could not ") + failed_step +
           ", so ops on the GPU were not timed, and its splits only from the host. It needs a driver for "
           "CUDA 11.4 or later, and a little free device memory.");
  return nullptr;
}

}  // namespace opscope::record::cuda
