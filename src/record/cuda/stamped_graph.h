// A copy of a captured graph, with stamps beside its ops.
#pragma once

#include <optional>

#include "record/cuda/chip.h"
#include "record/cuda/driver.h"
#include "record/device/gpu.h"

namespace opscope::record::cuda {

class StampedGraph {
 public:
  struct Stamps {
    void* kernel;
    void* waiting_kernel;  // is used only if they are linked, since it needs the same kind of edge
    uint64_t slots;        // their address on the device
    bool are_linked;       // each to the next
  };

  StampedGraph(const device::StampPlaces& places, Stamps stamps, const Chip& chip);
  ~StampedGraph();
  StampedGraph(const StampedGraph&) = delete;
  StampedGraph& operator=(const StampedGraph&) = delete;

  explicit operator bool() const { return is_whole_; }
  void* handle() const { return graph_; }
  uint64_t instantiation_flags() const { return has_priorities_ ? abi::kUseNodePriorities : 0; }

 private:
  using Node = device::GpuGraphNode;

  struct NextKernel {
    abi::KernelNode launch;
    bool starts_early;
  };

  Node copy_of(Node original) const;
  Node add_stamp(void* kernel, uint32_t slot, Node after);
  Node add_waiting_stamp(uint32_t slot, Node op_end);
  bool add_start_stamps(uint32_t first_slot);
  std::optional<NextKernel> kernel_after(Node op_end) const;
  bool add_side_stamp(uint32_t slot, Node op_end, uint32_t stream);
  bool link(Node side_stamp, uint32_t stream);

  const Driver& cu_ = driver();
  Stamps stamps_;
  const Chip& chip_;
  void* graph_ = nullptr;
  std::array<Node, device::kMostStreams> last_side_stamps_{};
  bool is_whole_ = false;
  bool has_priorities_ = false;
};

}  // namespace opscope::record::cuda
