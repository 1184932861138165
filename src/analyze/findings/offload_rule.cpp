// Weights that the user left on the CPU, and that would fit on the device.
#include <algorithm>
#include <cmath>
#include <set>

#include "analyze/findings/rule.h"
#include "analyze/naming/command_line.h"
#include "analyze/profile/token_time.h"
#include "base/statistics.h"

namespace opscope::analyze {
namespace {

// Left free for the larger compute buffer and the driver's pools.
constexpr double kSpareBytes = 512 << 20;

// Times are per step.
struct LayerLoad {
  double host_ns = 0;
  double device_ns = 0;
  double host_read_bytes = 0;
  double device_read_bytes = 0;
  double device_product_ns = 0;
  std::map<std::string, double> host_resident_bytes;  // weights and KV cache, by name
  bool experts_on_host = false;

  double bytes_to_move() const {
    double bytes = 0;
    for (const auto& [name, size] : host_resident_bytes) bytes += size;
    return bytes;
  }
};

void add_resident_tensors(const Evidence& evidence, const OpTotal& total, LayerLoad& layer) {
  const model::Graph& graph = evidence.graph_of(total);
  for (const uint32_t node : evidence.profile.group_of(total).nodes) {
    for (const uint32_t source : graph.tensors[node].sources) {
      const model::Tensor* root = source == model::kNone ? nullptr : &graph.root(graph.tensors[source]);
      if (!root || root->buffer == model::kNone ||
          evidence.catalog.buffers[root->buffer].usage == model::BufferUsage::kCompute)
        continue;
      layer.host_resident_bytes[evidence.catalog.strings[root->name]] = root->bytes();
    }
  }
}

// The output's product counts as one more layer, after the others.
std::map<int, LayerLoad> loads_of_layers(const Evidence& evidence) {
  const auto steps = static_cast<double>(evidence.stage.steps.count());
  std::map<int, LayerLoad> layers;
  for (const OpTotal* total : evidence.totals) {
    const bool product = evidence.multiplies_weights(*total);
    const Layer* place = evidence.profile.layer_of(evidence.profile.group_of(*total));
    const std::optional<int> number = place ? place->number : std::nullopt;
    if (!number && !product) continue;
    LayerLoad& layer = layers[number.value_or(INT32_MAX)];
    // On a device the fastest run stands for all, since the first ones load kernels.
    const double ns =
        (total->on_device ? static_cast<double>(total->least_ns) * total->calls : total->total_ns) / steps;
    (total->on_device ? layer.device_ns : layer.host_ns) += ns;
    if (product)
      (total->on_device ? layer.device_read_bytes : layer.host_read_bytes) += total->cost->weight_bytes / steps;
    if (product && total->on_device) layer.device_product_ns += ns;
    if (total->on_device) continue;
    add_resident_tensors(evidence, *total, layer);
    layer.experts_on_host |= evidence.catalog.strings[evidence.node_of(*total).op] == "MUL_MAT_ID";
  }
  return layers;
}

// What the host's part of a layer would take on the device: as long as a twin that is there, or else its weights at
// the rate that the device's products reach.
double ns_on_device(const LayerLoad& layer, const std::map<int, LayerLoad>& layers) {
  std::vector<double> twins_ns;
  double bytes = 0;
  double ns = 0;
  for (const auto& [number, other] : layers) {
    const double own_bytes = layer.host_read_bytes + layer.device_read_bytes;
    if (other.host_read_bytes == 0 && std::abs(other.device_read_bytes / own_bytes - 1) < 0.25)
      twins_ns.push_back(other.device_ns);
    bytes += other.device_read_bytes;
    ns += other.device_product_ns;
  }
  return twins_ns.empty() ? layer.host_read_bytes * ns / std::max(bytes, 1.0)
                          : std::max(base::median(twins_ns) - layer.device_ns, 0.0);
}

double free_device_bytes(const Profile& profile) {
  double bytes = 0;
  for (const model::Device& device : profile.catalog.run.devices) {
    if (std::ranges::count(profile.survey.device_backends, device.backend) > 0)
      bytes += std::max(static_cast<double>(device.free_bytes) - kSpareBytes, 0.0);
  }
  return bytes;
}

// The median of each part over the steps, so that cold ones do not count.
TimeBudget typical_step(const Evidence& evidence) {
  TimeBudget typical;
  for (size_t activity = 0; activity < kActivityCount; ++activity) {
    std::vector<double> values;
    for (const StepSample& step : evidence.stage.steps.spread.items())
      values.push_back(static_cast<double>(step.budget.activity_ns[activity]));
    typical.activity_ns[activity] = static_cast<int64_t>(base::median(values));
  }
  return typical;
}

// What moving layers to the device would do. Times are per step.
struct Move {
  size_t on_host = 0;
  size_t moved = 0;
  int64_t on_device = 0;
  bool is_of_experts = false;
  double host_ops_ns = 0;
  double device_ops_ns = 0;
  double leaving_ns = 0;   // of the host's ops
  double arriving_ns = 0;  // what those would take on the device

  size_t staying() const { return on_host - moved; }
};

// llama.cpp moves layers from the last.
Move plan_move(const Evidence& evidence) {
  const std::map<int, LayerLoad> layers = loads_of_layers(evidence);
  double free_bytes = free_device_bytes(evidence.profile);
  Move move;
  for (auto entry = layers.rbegin(); entry != layers.rend(); ++entry) {
    const LayerLoad& layer = entry->second;
    move.device_ops_ns += layer.device_ns;
    move.host_ops_ns += layer.host_ns;
    if (layer.host_read_bytes == 0) {
      move.on_device += entry->first != INT32_MAX ? 1 : 0;
      continue;
    }
    move.is_of_experts = layer.experts_on_host && layer.device_read_bytes > 0;
    if (move.on_host++ != move.moved || layer.bytes_to_move() > free_bytes) continue;
    ++move.moved;
    free_bytes -= layer.bytes_to_move();
    move.leaving_ns += layer.host_ns;
    move.arriving_ns += ns_on_device(layer, layers);
  }
  return move;
}

double step_ns_after(const Move& move, const Evidence& evidence) {
  const TimeBudget step = typical_step(evidence);
  const auto part = [&](Activity activity) { return static_cast<double>(step[activity]); };
  // Experts on the CPU cut the graph at every layer, and each cut that goes takes its launches and copies along.
  const double cuts_left =
      move.is_of_experts ? static_cast<double>(move.staying() + 1) / static_cast<double>(move.on_host + 1) : 1;
  const double cuts_ns = std::max(part(Activity::kDeviceSplit) - move.device_ops_ns, 0.0) + part(Activity::kInGraph) +
                         part(Activity::kCopy);
  // Layers on the CPU also flush its caches, which about doubles the rest of the host's work until the last has gone.
  const double warmth = !move.is_of_experts && move.staying() == 0 ? 0.5 : 1;
  const double overhead_ns =
      cuts_ns * cuts_left + part(Activity::kSampling) + part(Activity::kInCall) + part(Activity::kBetween);
  const double host_share = std::max(move.host_ops_ns - move.leaving_ns, 0.0) / move.host_ops_ns;
  return move.device_ops_ns + move.arriving_ns + part(Activity::kHostSplit) * host_share + warmth * overhead_ns;
}

std::string flag_for(const Move& move, const Program& program) {
  constexpr int64_t kAllLayers = 999;
  const CommandLine& command = program.command;
  const std::vector<int64_t> given = command.numbers({"-ngl", "--gpu-layers", "--n-gpu-layers"});
  const int64_t layers = (given.size() == 1 ? given[0] : move.on_device) + static_cast<int64_t>(move.moved);
  const std::string flag = move.is_of_experts
                               ? program.spell(Knob::kCpuExpertLayers, static_cast<int64_t>(move.staying()))
                           : move.staying() == 0 ? program.spell(Knob::kGpuLayers, kAllLayers)
                                                 : program.spell(Knob::kGpuLayers, layers);
  return command.has({"-ot", "--override-tensor", "--cpu-moe", "-cmoe"}) ? flag + " instead of -ot or --cpu-moe" : flag;
}

}  // namespace

Verdict room_on_device(const Evidence& evidence) {
  const Stage& stage = evidence.stage;
  if (stage.phase != Phase::kDecode || !uses_device(stage) || !evidence.program().has(Knob::kGpuLayers))
    return std::nullopt;
  const double host_ns = token_time_of(stage).host_splits_ns;
  if (host_ns < 0.1 * evidence.total_ns()) return std::nullopt;
  const Move move = plan_move(evidence);
  if (move.on_host == 0 || move.device_ops_ns == 0) return std::nullopt;
  const std::string seen =
      fmt::format("{} {} run on the CPU and take {}", move.on_host, move.is_of_experts ? "layers' experts" : "layers",
                  evidence.share_of_stage(host_ns));
  if (move.moved == 0) {
    return finding("partial-offload", 0, seen + ", and no more would fit on the device.",
                   fmt::format("Make room with a smaller context, {}, or a smaller quantisation.",
                               evidence.program().spell(Knob::kKvCacheQ8)));
  }
  const double new_total_ns = step_ns_after(move, evidence) * static_cast<double>(stage.steps.count());
  return finding("partial-offload", evidence.total_ns() - new_total_ns,
                 fmt::format("{}; {} of them would fit in the device's free memory.", seen,
                             move.staying() == 0 ? "all" : std::to_string(move.moved)),
                 fmt::format("Use {}, and expect about {} tokens/s in place of {}.", flag_for(move, evidence.program()),
                             format_number(1e9 * stage.units() / new_total_ns),
                             format_number(1e9 * stage.units() / evidence.total_ns())));
}

}  // namespace opscope::analyze
