#include "record/cuda/cuda_gpu.h"

#include <algorithm>
#include <string>

#include "record/core/session.h"
#include "record/cuda/driver.h"
#include "record/cuda/stamp_kernels.h"
#include "record/cuda/stamped_graph.h"

namespace opscope::record::cuda {
namespace {

using device::GpuExecutable;
using device::GpuGraphNode;
using device::GpuStream;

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
    links_stamps_ = has_programmatic_edges();
    const std::string code = std::string(links_stamps_ ? kOpeningFromHopperOn : kOpeningForAnyChip) + kStampKernels;
    if (!cu_.load_module(&module_, code.c_str()) || !cu_.find_function(&start_, module_, "opscope_start") ||
        !cu_.find_function(&stamp_, module_, "opscope_stamp") || !cu_.find_function(&end_, module_, "opscope_end") ||
        (links_stamps_ && !cu_.find_function(&waiting_stamp_, module_, "opscope_waiting_stamp"))) {
      return "compile its timing kernels";
    }
    chip_ = Chip(device_);
    if (!cu_.allocate(&slots_, kSlots * sizeof(uint64_t))) return "allocate 256 KiB on the device";
    // This fails, harmlessly, for every backend but the first.
    cu_.register_memory(ring.data(), ring.size_bytes(), abi::kRegisterPortableAndMapped);
    ring_ = ring.data();
    return cu_.device_address(&ring_on_device_, ring.data(), 0) ? nullptr : "share memory with the device";
  }

  uint32_t device_index() const override { return static_cast<uint32_t>(device_); }

  bool is_current() const override {
    void* current = nullptr;
    return cu_.current_context(&current) && current == context_;
  }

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

  GpuExecutable clone_with_stamps(const device::StampPlaces& places, GpuExecutable outdated,
                                  GpuStream stream) override {
    const InContext scope(context_);
    GpuExecutable executable = make_executable({places, stamps(links_stamps_), chip_}, outdated, stream);
    if (executable || !links_stamps_) return executable;
    executable = make_executable({places, stamps(false), chip_}, nullptr, stream);
    // If that worked, it was the links that the driver refused.
    links_stamps_ = executable == nullptr;
    return executable;
  }

  // Typical on Hopper, with each stamp's share of the split's start and end.
  double side_stamp_cost_ns() const override { return links_stamps_ ? 100 : 300; }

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

  bool has_programmatic_edges() const {
    constexpr int kHopper = 9;
    int generation = 0;
    return cu_.add_edges_v2.exists() &&
           cu_.device_attribute(&generation, abi::kComputeCapabilityMajorAttribute, device_) && generation >= kHopper;
  }

  StampedGraph::Stamps stamps(bool are_linked) const { return {stamp_, waiting_stamp_, slots_, are_linked}; }

  // Instantiating a graph with side stamps takes several tokens' time; updating one takes a fraction.
  GpuExecutable make_executable(const StampedGraph& clone, GpuExecutable outdated, GpuStream stream) const {
    GpuGraphNode culprit = nullptr;
    int why_not = 0;
    if (clone && outdated && cu_.update(outdated, clone.handle(), &culprit, &why_not)) return outdated;
    if (outdated) cu_.destroy_executable(outdated);
    GpuExecutable executable = nullptr;
    if (!clone || !cu_.instantiate(&executable, clone.handle(), clone.instantiation_flags())) return nullptr;
    // Or its first launch would do this, within the first op's time.
    cu_.upload(executable, stream);
    return executable;
  }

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

  const Driver& cu_ = driver();
  void* context_ = nullptr;
  void* module_ = nullptr;
  void* start_ = nullptr;
  void* stamp_ = nullptr;
  void* waiting_stamp_ = nullptr;
  void* end_ = nullptr;
  Chip chip_;
  LoneKernel start_graph_;
  LoneKernel end_graph_;
  const uint64_t* ring_ = nullptr;
  uint64_t ring_on_device_ = 0;
  uint64_t slots_ = 0;
  int device_ = 0;
  bool links_stamps_ = false;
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
