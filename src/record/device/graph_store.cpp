#include "record/device/graph_store.h"

#include <algorithm>
#include <utility>

namespace opscope::record::device {

GraphStore::~GraphStore() {
  while (!executables_.empty()) forget(executables_.back().executable);
}

CapturedGraph* GraphStore::find(GpuExecutable executable) {
  CapturedGraph* captured = find_even_in_doubt(executable);
  return captured && !captured->is_in_doubt ? captured : nullptr;
}

// One that is still in doubt from the last time has probably been destroyed.
void GraphStore::doubt_all() {
  capture_ = {};
  for (size_t index = executables_.size(); index-- > 0;) {
    if (executables_[index].is_in_doubt) forget(executables_[index].executable);
  }
  for (CapturedGraph& captured : executables_) {
    if (std::exchange(captured.graph_is_ours, false)) gpu_.destroy_graph(captured.graph);
    captured.graph = nullptr;
    captured.is_in_doubt = true;
  }
}

CapturedGraph* GraphStore::find_even_in_doubt(GpuExecutable executable) {
  const auto found = std::ranges::find(executables_, executable, &CapturedGraph::executable);
  if (found == executables_.end()) return nullptr;
  found->last_use = ++uses_;
  return &*found;
}

// ggml instantiates a graph and then updates the executable with that same graph.
void GraphStore::executable_set(GpuExecutable executable, GpuGraph graph) {
  CapturedGraph* known = find_even_in_doubt(executable);
  if (!graph || capture_.graph != graph) {
    if (known && (!graph || known->graph != graph)) forget(executable);
    return;
  }
  if (!known && executables_.size() == kMaxExecutables)
    forget(std::ranges::min_element(executables_, {}, &CapturedGraph::last_use)->executable);
  if (known && known->graph_is_ours) gpu_.destroy_graph(known->graph);
  capture_.executable = executable;
  capture_.clone = known ? known->clone : nullptr;
  capture_.last_use = ++uses_;
  (known ? *known : executables_.emplace_back()) = std::exchange(capture_, {});
}

void GraphStore::forget(GpuExecutable executable) {
  const CapturedGraph* captured = find_even_in_doubt(executable);
  if (!captured) return;
  if (captured->clone) gpu_.destroy_executable(captured->clone);
  if (captured->graph_is_ours) gpu_.destroy_graph(captured->graph);
  executables_.erase(executables_.begin() + (captured - executables_.data()));
}

bool GraphStore::take_over(GpuGraph graph) {
  if (capture_.graph == graph) capture_.graph = nullptr;
  const auto found = std::ranges::find(executables_, graph, &CapturedGraph::graph);
  if (found == executables_.end()) return false;
  return found->graph_is_ours = true;
}

void GraphStore::outdate_clones() {
  for (CapturedGraph& captured : executables_) captured.clone_is_current = false;
}

bool GraphStore::build_clone(CapturedGraph& captured, GpuStream stream) {
  if (captured.clone_is_current || !captured.can_clone) return captured.can_clone;
  captured.clone =
      gpu_.clone_with_stamps({captured.graph, captured.first_slot, captured.op_ends}, captured.clone, stream);
  return captured.can_clone = captured.clone_is_current = captured.clone != nullptr;
}

}  // namespace opscope::record::device
