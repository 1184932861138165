// The functions of CUDA's driver that the recorder calls itself.
#pragma once

#include "record/cuda/vendor_library.h"

namespace opscope::record::cuda {

template <class... Arguments>
using Function = VendorFunction<Arguments...>;

struct Driver {
  void* library = find_cuda_driver();
  Function<void**> current_context{library, "cuCtxGetCurrent"};
  Function<void*> push_context{library, "cuCtxPushCurrent_v2"};
  Function<void**> pop_context{library, "cuCtxPopCurrent_v2"};
  Function<int*> current_device{library, "cuCtxGetDevice"};
  Function<int*, int, int> device_attribute{library, "cuDeviceGetAttribute"};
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
  Function<int*, void*, int, size_t> occupancy{library, "cuOccupancyMaxActiveBlocksPerMultiprocessor"};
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
  Function<void*, void* const*, void* const*, const abi::Edge*, size_t> add_edges_v2{library,
                                                                                     "cuGraphAddDependencies_v2"};
  Function<void*, void**, abi::Edge*, size_t*> successors_v2{library, "cuGraphNodeGetDependentNodes_v2"};
  Function<void*, abi::KernelNode*> get_parameters{library, "cuGraphKernelNodeGetParams"};
  Function<void*, int, const abi::AttributeValue*> set_attribute{library, "cuGraphKernelNodeSetAttribute"};
  Function<int*, int*> priority_range{library, "cuCtxGetStreamPriorityRange"};
  Function<void*, void*> upload{library, "cuGraphUpload"};
  Function<void**, void*, uint64_t> instantiate{library, "cuGraphInstantiateWithFlags"};
  Function<void*, void*, void**, int*> update{library, "cuGraphExecUpdate"};
  Function<void*> destroy_executable{library, "cuGraphExecDestroy"};
};

inline const Driver& driver() {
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

}  // namespace opscope::record::cuda
