// One loaded copy of ggml: its functions, and what was learnt about its layout.
#pragma once

#include <bitset>

#include "record/ggml/abi.h"
#include "record/hook/per_module.h"

namespace opscope::record::ggml {

struct Library {
  explicit Library(const Module& owner);

  // False, after a note to the user, if the layout is not the one in abi.h. It runs only ggml's plain C code, which
  // needs none of the library's constructors.
  static bool accepts(const Module& module);
  // Null likewise.
  static const Library* of(const Module* module);

  // False for views, nodes with no elements and nodes marked as not to be computed.
  bool does_work(const abi::Tensor& node) const {
    return !is_view_op(node.op) && !is_skipped(node) && !node.has_no_elements();
  }
  bool is_view_op(int32_t op) const { return static_cast<size_t>(op) < view_ops.size() && view_ops[op]; }
  bool is_skipped(const abi::Tensor& node) const { return has_compute_flag && !(node.flags & abi::kComputeFlag); }
  uint64_t uid_of(const abi::Graph& graph) const {
    return has_graph_uid ? reinterpret_cast<const uint64_t*>(&graph)[abi::kGraphUidWord] : 0;
  }
  // A graph of one of the nodes. ggml has a function for this, but newer builds do not export it.
  abi::Oversized<abi::Graph> view_of_node(const abi::Graph& graph, int index) const;
  // Waits for a backend that queues its work.
  void synchronize(abi::Backend* backend) const;
  bool on_host(const abi::Tensor& tensor) const;
  bool can_be_read(const abi::Tensor& tensor) const;
  bool in_host_memory(abi::Buffer* buffer) const;

  // Null if the structure is of no known layout.
  const abi::BackendLayout* layout_of(abi::Backend* backend) const;
  const abi::BufferLayout* layout_of(abi::Buffer* buffer) const;

  struct InitParameters {
    size_t bytes;
    void* memory;
    bool no_alloc;
  };
  using Tensor = abi::Tensor;

  const Module& module;
  Import<abi::Context*(InitParameters)> init{module, "ggml_init"};
  Import<void(abi::Context*)> free{module, "ggml_free"};
  Import<Tensor*(abi::Context*, int, int64_t, int64_t)> new_tensor_2d{module, "ggml_new_tensor_2d"};
  Import<Tensor*(abi::Context*, Tensor*, Tensor*)> add{module, "ggml_add"};
  Import<Tensor*(abi::Context*, Tensor*, int64_t, size_t)> view_1d{module, "ggml_view_1d"};
  Import<Tensor*(abi::Context*, Tensor*, float)> scale{module, "ggml_scale"};
  Import<abi::Graph*(abi::Context*, size_t, bool)> new_graph{module, "ggml_new_graph_custom"};
  Import<void(abi::Graph*, Tensor*)> build_graph{module, "ggml_build_forward_expand"};
  Import<Tensor**(abi::Graph*)> graph_nodes{module, "ggml_graph_nodes"};
  Import<const char*(const Tensor*)> tensor_name{module, "ggml_get_name"};
  Import<void*(const Tensor*)> tensor_data{module, "ggml_get_data"};
  Import<size_t(const Tensor*)> tensor_bytes{module, "ggml_nbytes"};
  Import<const char*(int)> op_name{module, "ggml_op_name"};
  Import<const char*(const Tensor*)> op_description{module, "ggml_op_desc"};
  Import<const char*(int)> type_name{module, "ggml_type_name"};
  Import<size_t(int)> block_bytes{module, "ggml_type_size"};
  Import<int64_t(int)> block_elements{module, "ggml_blck_size"};
  Import<const char*(abi::Buffer*)> buffer_name{module, "ggml_backend_buffer_name"};
  Import<size_t(abi::Buffer*)> buffer_bytes{module, "ggml_backend_buffer_get_size"};
  Import<void*(abi::Buffer*)> buffer_base{module, "ggml_backend_buffer_get_base"};
  Import<int(abi::Buffer*)> buffer_usage{module, "ggml_backend_buffer_get_usage"};
  Import<bool(abi::Buffer*)> buffer_is_host{module, "ggml_backend_buffer_is_host"};
  Import<void*(abi::Buffer*)> buffer_type{module, "ggml_backend_buffer_get_type"};
  Import<const char*(abi::Backend*)> backend_name{module, "ggml_backend_name"};
  Import<abi::Device*(abi::Backend*)> backend_device{module, "ggml_backend_get_device"};
  Import<const char*(abi::Device*)> device_description{module, "ggml_backend_dev_description"};
  Import<void(abi::Device*, size_t*, size_t*)> device_memory{module, "ggml_backend_dev_memory"};
  Import<int(abi::Scheduler*)> backend_count{module, "ggml_backend_sched_get_n_backends"};
  Import<abi::Backend*(abi::Scheduler*, int)> backend_at{module, "ggml_backend_sched_get_backend"};
  // Not in every version.
  Import<void*(abi::Backend*)> default_buffer_type{module, "ggml_backend_get_default_buffer_type"};
  Import<const char*(void*)> buffer_type_name{module, "ggml_backend_buft_name"};
  Import<bool(void*)> type_is_host{module, "ggml_backend_buft_is_host"};
  Import<const char*()> version{module, "ggml_version"};
  Import<const char*()> commit{module, "ggml_commit"};

  bool usable = false;
  bool is_ollamas = module.symbol("ggml_backend_sched_new_ext") != nullptr;
  bool has_compute_flag = false;
  bool has_graph_uid = false;
  size_t graph_bytes = 0;
  std::bitset<256> view_ops;
  int32_t mul_mat_id_op = -1;
};

// A small graph in memory of its own, on which to try the library out: (a + b) * 2, viewed from its second row.
class TrialGraph {
 public:
  explicit TrialGraph(const Library& library);
  ~TrialGraph();
  TrialGraph(const TrialGraph&) = delete;
  TrialGraph& operator=(const TrialGraph&) = delete;

  abi::Tensor* a = nullptr;
  abi::Tensor* b = nullptr;
  abi::Tensor* sum = nullptr;
  abi::Tensor* scaled = nullptr;
  abi::Tensor* view = nullptr;
  abi::Graph* graph = nullptr;  // null if memory ran out

 private:
  const Library& library_;
  void* memory_;
  abi::Context* context_ = nullptr;
};

}  // namespace opscope::record::ggml
