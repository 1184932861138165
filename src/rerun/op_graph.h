// A case as a ggml graph that can be timed.
//
// In a model, all other weights pass through the caches between two uses of one. So the graph has the op many times
// over, each time with a copy of its own of the weights or the KV cache, until those are as large as the model's or far
// larger than any cache. The other inputs and the result are shared, and stay warm, as they do in a model. One call's
// time is the graph's over their number, which includes the barrier or the launch between ops, as a recorded time does.
#pragma once

#include "rerun/cases.h"
#include "rerun/inputs.h"

namespace opscope::rerun {

// A GPU loads its kernels in the first graph, and captures it in the next two.
constexpr int kWarmUpGraphs = 3;

struct LacksKernel : base::Error {
  explicit LacksKernel(const std::string& backend)
      : Error(base::ErrorKind::kSystem, "its " + backend + " backend has no kernel for that") {}
};

class OpGraph {
 public:
  // The graph lasts about `shortest_ns` or more, so that starting the threads or the device does not count.
  // The matrices of products go into the kind of buffer of this name, or without one into the kind that they were in.
  // Throws LacksKernel if the backend has no kernel for the op, and another error if it has too little memory.
  OpGraph(const GgmlBuild& ggml, const OpToRun& op, int64_t shortest_ns, std::optional<std::string> matrix_buffer);

  // Returns the time of one call.
  double compute_ns() const;
  std::vector<float> result() const;
  // Whether the weights were repacked in the run, and are not here.
  bool lacks_repacking() const { return lacks_repacking_; }

 private:
  // Tensors that lie at one address.
  struct Storage {
    std::vector<abi::Tensor*> tensors;
    void* buffer_type = nullptr;
    bool is_weight = false;
    std::optional<Input> input = {};
  };

  void count_calls(const OpToRun& op, double shortest_ns);
  abi::Tensor* new_like(const model::Tensor& recorded) const;
  abi::Tensor* node_like(const model::Tensor& recorded) const;
  Storage& storage_for(uint32_t index, size_t copy);
  abi::Tensor* source_for(const model::Tensor& node, size_t slot, size_t copy);
  abi::Tensor* view_of_result(uint32_t index);
  void add_call(size_t copy);
  void allocate();
  void fill();

  const GgmlBuild& ggml_;
  const model::Catalog& catalog_;
  const model::OpGroup& group_;
  const model::Graph& recorded_;
  double live_key_share_;
  std::optional<std::string> matrix_buffer_;
  size_t copies_ = 1;
  size_t calls_ = 1;
  abi::Context* context_ = nullptr;
  abi::Graph* graph_ = nullptr;
  std::map<std::pair<uint32_t, size_t>, Storage> storages_;  // by recorded tensor and copy
  std::map<uint32_t, abi::Tensor*> nodes_;                   // of the call that is being added
  std::vector<abi::Tensor*> views_;
  std::vector<std::shared_ptr<void>> owned_;  // the context and the buffers
  bool lacks_repacking_ = false;
};

}  // namespace opscope::rerun
