// Moving layers and experts between the CPU and the devices.
#include <fmt/format.h>

#include "analyze/predict/changer.h"
#include "analyze/profile/token_time.h"
#include "base/plural.h"

namespace opscope::analyze {
namespace {

// times that, since it depends much on the host and the build
// One layer's experts on the CPU: the device is waited for, a token's values are copied both ways, and threads woken.
constexpr double kCrossingNs = 70'000;
// ggml computes on a device even with weights that are on the CPU, from this many tokens on.
constexpr int64_t kLeastOffloadedTokens = 32;
constexpr const char* kUploadsAreUnknown =
    "weights on the CPU are uploaded for each batch of a prompt, and the run has no such upload to tell its speed";

class PlacementChanger : Changer {
 public:
  using Changer::Changer;

  void place() {
    const Placement& from = situation_.placement;
    const Placement& to = out_.placement = from.changed_by(change_, situation_.program, device_to_fill());
    const std::vector<DeviceTime>& devices = recorded_.stage->devices;
    if (to.devices().empty() && change_.gpu_layers != 0) return refuse("the run had no GPU; name one with --device");
    if (!change_.shares.empty() && change_.shares.size() != to.devices().size())
      return refuse(fmt::format("the run used {}, and --split names {}",
                                base::count_with_noun(to.devices().size(), "device"), change_.shares.size()));
    if (!devices.empty() && devices.front().is_in_tensor_split)
      return refuse("the run is split by tensor, and placement is known only by layer");
    if (change_.cpu_expert_layers > 0 && std::ranges::none_of(load_.ops, &OpWork::is_of_experts))
      return refuse("the model has no experts");
    if (to == from) return;
    if (is_decode_ || situation_.context.microbatch_tokens < kLeastOffloadedTokens ||
        recorded_.tokens < kLeastOffloadedTokens * recorded_.graphs) {
      move_layers(from, to, load_);
      return change_crossings(from, to);
    }
    if (devices.empty()) {
      if (to.layers_on_cpu() < from.layers_on_cpu() && keeps_weights_on_cpu(to)) return refuse(kUploadsAreUnknown);
      return move_layers(from, to, load_);
    }
    // With --no-op-offload, a prompt's layers too are computed where their weights are.
    if (keeps_weights_on_cpu(from) && uploaded_bytes(recorded_, from) == 0) return move_layers(from, to, load_);
    if (!change_.shares.empty()) share_pipeline(from, to);
  }

  void scale_uploads() {
    const double before = uploaded_bytes(recorded_, situation_.placement);
    const double after = uploaded_bytes(load_, out_.placement);
    if (after > 0 && (before == 0 || recorded_.upload_ns == 0)) return refuse(kUploadsAreUnknown);
    if (before > 0) load_.gaps_ns += recorded_.upload_ns * (after / before - 1);
  }

 private:
  std::string device_to_fill() const {
    const std::vector<std::string>& used = situation_.profile.survey.device_backends;
    const std::vector<model::Device>& known = situation_.profile.catalog.run.devices;
    const auto idle = std::ranges::find_if(
        known, [](const model::Device& it) { return it.backend != kCpuBackend && it.total_bytes > 0; });
    const bool is_given = change_.hardware && std::ranges::any_of(change_.hardware->roofs, [](const model::Roof& it) {
                            return it.device != kCpuBackend;
                          });
    return !used.empty() ? used.front() : idle != known.end() ? idle->backend : is_given ? "GPU" : "";
  }

  // Of the layers, and not of the output.
  bool keeps_weights_on_cpu(const Placement& placement) const {
    return std::ranges::any_of(recorded_.ops, [&](const OpWork& work) {
      const std::string* home = placement.home_of(work.layer, work.is_of_experts);
      return home && *home == kCpuBackend && work.layer != OpWork::kOutputLayer;
    });
  }

  void change_crossings(const Placement& from, const Placement& to) {
    // What the device's own gaps and copies leave of the gaps comes with the CPU's layers.
    if (const TokenTime time = token_time_of(*recorded_.stage); from.layers_on_cpu() > 0 && !from.devices().empty()) {
      const double of_layers_ns = std::max(load_.gaps_ns - time.launch_gaps_ns - time.copies_ns, 0.0);
      load_.gaps_ns += of_layers_ns * (static_cast<double>(to.layers_on_cpu()) / from.layers_on_cpu() - 1);
    }
    const int before = from.expert_layers_on_cpu();
    const int after = to.expert_layers_on_cpu();
    load_.gaps_ns =
        before > 0 ? load_.gaps_ns * (after + 1) / (before + 1) : load_.gaps_ns + after * kCrossingNs * load_.graphs;
    // Layers on the CPU flush its caches, which about doubles the rest of the host's work until the last has gone.
    const auto warmth_of = [](const Placement& it) { return it.layers_on_cpu() > 0 ? 2.0 : 1.0; };
    if (before > 0 || after > 0 || from.devices().empty()) return;
    load_.gaps_ns *= warmth_of(to) / warmth_of(from);
    load_.host_ns *= warmth_of(to) / warmth_of(from);
  }

  // Of all devices' time. The busiest sets the pace, and the others add only the filling of the pipeline.
  double exposure_in_pipeline(const Workload& load) const {
    std::map<std::string, double> ns_of_device;
    for (const OpWork& work : load.ops) ns_of_device[work.backend] += work.on_device ? work.calls * work.call_ns : 0;
    double all_ns = 1;
    double most_ns = 0;
    for (const auto& [device, ns] : ns_of_device) all_ns += ns, most_ns = std::max(most_ns, ns);
    const double microbatches = std::max(load.graphs / load.steps, 1.0);
    return (all_ns + (microbatches - 1) * most_ns) / microbatches / all_ns;
  }

  void share_pipeline(const Placement& from, const Placement& to) {
    move_layers(from, to, load_);
    const double exposure =
        std::min(exposure_in_pipeline(load_) / exposure_in_pipeline(recorded_) * mean_exposure(), 1.0);
    for (OpWork& work : load_.ops) work.exposure = work.on_device ? exposure : work.exposure;
    out_.doubt_ns += std::abs(load_.ops_ns() - recorded_.ops_ns()) / 4;
  }

  double mean_exposure() const {
    double all_ns = 1;
    for (const OpWork& work : recorded_.ops) all_ns += work.calls * work.call_ns;
    return recorded_.ops_ns() / all_ns;
  }

  // Of the weights that a device computes with while they are on the CPU, for all graphs.
  double uploaded_bytes(const Workload& load, const Placement& placement) const {
    double bytes = 0;
    for (const OpWork& work : load.ops) {
      const std::string* home = placement.home_of(work.layer, work.is_of_experts);
      if (!work.on_device || !home || *home != kCpuBackend || work.layer == OpWork::kOutputLayer) continue;
      for (const model::Tensor& tensor : std::span(work.graph.tensors).subspan(work.graph.node_count))
        bytes += is_weight(catalog_, work.graph, tensor) ? work.calls * tensor.bytes() : 0;
    }
    return bytes;
  }
};

}  // namespace

void apply_placement(const Situation& situation, const Change& change, ChangedWorkload& out) {
  if (change.moves_layers()) PlacementChanger(situation, change, out).place();
}

void apply_uploads(const Situation& situation, const Change& change, ChangedWorkload& out) {
  PlacementChanger(situation, change, out).scale_uploads();
}

}  // namespace opscope::analyze
