// The device graphs that a backend has captured, by their executables, and the stamped clone of each.
#pragma once

#include <vector>

#include "record/device/launch_plan.h"

namespace opscope::record::device {

// A split is one such graph or, in newer builds, a series of them.
struct CapturedGraph {
  GpuGraph graph = nullptr;
  GpuExecutable executable = nullptr;
  GpuExecutable clone = nullptr;
  LaunchPlan plan;
  uint32_t first_slot = 0;  // among its split's: the stamp before its first op
  std::vector<OpEnd> op_ends;
  uint64_t last_use = 0;
  bool can_clone = true;
  bool clone_is_current = false;
  bool graph_is_ours = false;  // the program has finished with it
  bool is_in_doubt = false;    // it may have changed unseen, and only its clone is kept, to be brought up to date

  uint32_t slot_count() const { return op_ends.empty() ? 0 : static_cast<uint32_t>(op_ends.size()) + 1; }
};

class GraphStore {
 public:
  explicit GraphStore(Gpu& gpu) : gpu_(gpu) {}
  ~GraphStore();
  GraphStore(const GraphStore&) = delete;
  GraphStore& operator=(const GraphStore&) = delete;

  // The latest capture, until an executable takes it.
  CapturedGraph& capture() { return capture_; }
  // The result is valid until the store changes.
  CapturedGraph* find(GpuExecutable executable);
  // For when the hooks have been away. Each executable is unknown until its graph is captured again.
  void doubt_all();

  // `graph` is null if the executable could not be brought up to date.
  void executable_set(GpuExecutable executable, GpuGraph graph);
  // An executable that was edited no longer matches its graph, and is forgotten too.
  void forget(GpuExecutable executable);
  // The program wants to destroy the graph. Returns true if the store needs it for clones, and will do that later.
  bool take_over(GpuGraph graph);
  // For when the parameters of some graph's nodes have changed, which its clone knows nothing of.
  void outdate_clones();

  bool build_clone(CapturedGraph& captured, GpuStream stream);

 private:
  // ggml may destroy executables outside a split, where that goes unseen.
  static constexpr size_t kMaxExecutables = 1024;

  CapturedGraph* find_even_in_doubt(GpuExecutable executable);

  Gpu& gpu_;
  CapturedGraph capture_;
  std::vector<CapturedGraph> executables_;
  uint64_t uses_ = 0;
};

}  // namespace opscope::record::device
