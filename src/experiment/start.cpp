// Runs graphs a node at a time, and gives each experiment its turn.
#include <mutex>

#include "experiment/attention.h"
#include "experiment/dump.h"
#include "experiment/kernel_capture.h"
#include "experiment/numerics.h"
#include "experiment/routes.h"
#include "experiment/settings.h"
#include "record/core/notes.h"
#include "record/experiments.h"

namespace opscope::experiment {
namespace {

class Stepper {
 public:
  Stepper() {
    if (variable(capture::kNumericsVariable)) numerics_.emplace();
    if (const auto selector = variable(capture::kDumpVariable)) dump_.emplace(*selector);
    if (variable(capture::kRoutesVariable)) routes_.emplace();
    if (const auto folder = variable(capture::kReplayVariable)) attention_.emplace(*folder);
  }

  int compute(const record::ggml::TakenSplit& taken) {
    static constinit thread_local uint64_t serial = 0;
    static constinit thread_local uint32_t graph = 0;
    const std::lock_guard lock(mutex_);
    if (std::exchange(serial, taken.split.graph_serial) != serial) graph = ++graphs_;
    const Tensors tensors(taken.split.library.module);
    for (int i = 0; i < taken.split.graph.node_count; ++i) {
      Tensor& tensor = *taken.split.graph.nodes[i];
      const int status = tensors.library.does_work(tensor) ? step({taken, tensors, i, tensor, graph}) : 0;
      if (status != 0) return status;
    }
    return 0;
  }

 private:
  // The node is left to ggml if an experiment fails before it has a result.
  static bool attempt(auto work) try { return work(); } catch (const std::exception& error) {
    record::note("experiment-failed", std::string("An experiment failed on some nodes: ") + error.what() + ".");
    return false;
  }

  int step(const Node& node) {
    const bool replaced = attempt([&] {
      if (numerics_) numerics_->before(node);
      return (routes_ && routes_->compute(node)) || (attention_ && attention_->compute(node));
    });
    if (const int status = replaced ? 0 : node.compute_with_ggml(); status != 0) return status;
    attempt([&] {
      if (numerics_) numerics_->after(node);
      if (dump_) dump_->after(node);
      return true;
    });
    return 0;
  }

  std::recursive_mutex mutex_;
  uint32_t graphs_ = 0;
  std::optional<Numerics> numerics_;
  std::optional<Dump> dump_;
  std::optional<Routes> routes_;
  std::optional<Attention> attention_;
};

int compute_split(const record::ggml::TakenSplit& taken) {
  static auto* const stepper = new Stepper;
  return stepper->compute(taken);
}

}  // namespace
}  // namespace opscope::experiment

const opscope::record::Experiments* opscope::record::chosen_experiments() {
  using namespace experiment;
  static const Experiments experiments = [] {
    const bool reads_weights = variable(capture::kNumericsVariable) || variable(capture::kRoutesVariable);
    const bool steps = reads_weights || variable(capture::kReplayVariable);
    return Experiments{reads_weights ? repacking_hooks() : std::span<const Hook>(),
                       variable(capture::kKernelsVariable) ? kernel_capture_hooks() : std::span<const Hook>(),
                       steps ? compute_split : nullptr};
  }();
  return &experiments;
}
