// Weights that the user left on the CPU, and that would fit on the device.
#include <algorithm>
#include <cmath>
#include <set>

#include "analyze/command_line.h"
#include "analyze/findings/rule.h"
#include "analyze/statistics.h"
#include "analyze/token_time.h"

namespace opscope::analyze {
namespace {

// Left free for the larger compute buffer and the driver's pools.
constexpr double kSpareBytes = 512 << 20;

// Times are per step.
struct Layer {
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

void add_resident_tensors(const Evidence& evidence, const OpTotal& total, Layer& layer) {
  const model::Graph& graph = evidence.graph_of(total);
  for (const uint32_t node : evidence.profile.group_of(total).nodes) {
    for (const uint32_t source : graph.tensors[node].sources) {
      const model::Tensor* root = source == model::kNone ? nullptr : &graph.root(graph.tensors[source]);
      if (!root || root->buffer == model::kNone ||
          evidence.trace.buffers[root->buffer].usage == model::BufferUsage::kCompute)
        continue;
      layer.host_resident_bytes[evidence.trace.strings[root->name]] = root->bytes();
    }
  }
}

// The output's product counts as one more layer, after the others.
std::map<int, Layer> layers_of(const Evidence& evidence) {
  const auto steps = static_cast<double>(evidence.stage.steps.size());
  std::map<int, Layer> layers;
  for (const OpTotal* total : evidence.totals) {
    const bool product = evidence.multiplies_weights(*total);
    const std::optional<int> number = evidence.profile.layer_of(evidence.profile.group_of(*total));
    if (!number && !product) continue;
    Layer& layer = layers[number.value_or(INT32_MAX)];
    // On a device the fastest run stands for all, since the first ones load kernels.
    const double ns =
        (total->on_device ? static_cast<double>(total->least_ns) * total->calls : total->total_ns) / steps;
    (total->on_device ? layer.device_ns : layer.host_ns) += ns;
    if (product)
      (total->on_device ? layer.device_read_bytes : layer.host_read_bytes) += total->cost->weight_bytes / steps;
    if (product && total->on_device) layer.device_product_ns += ns;
    if (total->on_device) continue;
    add_resident_tensors(evidence, *total, layer);
    layer.experts_on_host |= evidence.trace.strings[evidence.node_of(*total).op] == "MUL_MAT_ID";
  }
  return layers;
}

// What the host's part of a layer would take on the device: as long as a twin that is there, or else its weights at
// the rate that the device's products reach.
double ns_on_device(const Layer& layer, const std::map<int, Layer>& layers) {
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
                          : std::max(median(twins_ns) - layer.device_ns, 0.0);
}

double free_device_bytes(const model::Trace& trace) {
  double bytes = 0;
  for (const model::Device& device : trace.run.devices) {
    const auto ran_there = [&](const model::Split& split) {
      return split.on_device && trace.strings[split.backend] == device.backend;
    };
    if (std::ranges::any_of(trace.splits, ran_there))
      bytes += std::max(static_cast<double>(device.free_bytes) - kSpareBytes, 0.0);
  }
  return bytes;
}

// The median of each part over the steps, so that cold ones do not count.
TimeBudget typical_step(const Evidence& evidence) {
  TimeBudget typical;
  for (size_t activity = 0; activity < kActivityCount; ++activity) {
    std::vector<double> values;
    for (const uint32_t step : evidence.stage.steps)
      values.push_back(static_cast<double>(evidence.profile.step_budgets[step].activity_ns[activity]));
    typical.activity_ns[activity] = static_cast<int64_t>(median(values));
  }
  return typical;
}

}  // namespace

Verdict room_on_device(const Evidence& evidence) {
  const Stage& stage = evidence.stage;
  if (stage.phase != Phase::kDecode || !uses_device(stage) ||
      token_time_of(stage).host_splits_ns < 0.1 * evidence.total_ns())
    return std::nullopt;
  const std::map<int, Layer> layers = layers_of(evidence);
  std::vector<const Layer*> on_host;  // in the order in which llama.cpp would move them: from the last
  double device_ops_ns = 0;
  double host_ops_ns = 0;
  int64_t on_device = 0;
  for (auto entry = layers.rbegin(); entry != layers.rend(); ++entry) {
    if (entry->second.host_read_bytes > 0) on_host.push_back(&entry->second);
    on_device += entry->second.host_read_bytes == 0 && entry->first != INT32_MAX ? 1 : 0;
    device_ops_ns += entry->second.device_ns;
    host_ops_ns += entry->second.host_ns;
  }
  if (on_host.empty() || device_ops_ns == 0) return std::nullopt;
  const bool experts = on_host.back()->experts_on_host && on_host.back()->device_read_bytes > 0;

  double free_bytes = free_device_bytes(evidence.trace);
  size_t moved = 0;
  double staying_ns = host_ops_ns;
  for (; moved < on_host.size() && on_host[moved]->bytes_to_move() <= free_bytes; ++moved) {
    free_bytes -= on_host[moved]->bytes_to_move();
    staying_ns -= on_host[moved]->host_ns;
    device_ops_ns += ns_on_device(*on_host[moved], layers);
  }
  const char* unit = experts ? "layers' experts" : "layers";
  const double host_ns = token_time_of(stage).host_splits_ns;
  const std::string seen =
      fmt::format("{} {} run on the CPU and take {}", on_host.size(), unit, evidence.share_of_stage(host_ns));
  if (moved == 0) {
    return finding("partial-offload", 0, seen + ", and no more would fit on the device.",
                   "Make room with a smaller context (-c), -ctk q8_0 -ctv q8_0, or a smaller quantisation.");
  }

  // Experts on the CPU cut the graph at every layer, and each cut that goes takes its launches and copies along.
  const TimeBudget step = typical_step(evidence);
  const auto part = [&](Activity activity) { return static_cast<double>(step[activity]); };
  const auto staying = static_cast<double>(on_host.size() - moved);
  const double cuts_left = experts ? (staying + 1) / static_cast<double>(on_host.size() + 1) : 1;
  double device_ops_now_ns = 0;
  for (const auto& [number, layer] : layers) device_ops_now_ns += layer.device_ns;
  const double cuts_ns = std::max(part(Activity::kDeviceSplit) - device_ops_now_ns, 0.0) + part(Activity::kInGraph) +
                         part(Activity::kCopy);
  // Layers on the CPU also flush its caches, which about doubles the rest of the host's work until the last has gone.
  const double warmth = !experts && staying == 0 ? 0.5 : 1;
  const double overhead_ns =
      cuts_ns * cuts_left + part(Activity::kSampling) + part(Activity::kInCall) + part(Activity::kBetween);
  const double step_ns =
      device_ops_ns + part(Activity::kHostSplit) * std::max(staying_ns, 0.0) / host_ops_ns + warmth * overhead_ns;
  const double new_total_ns = step_ns * static_cast<double>(stage.steps.size());

  const CommandLine command(evidence.process().command);
  const std::vector<int64_t> given = command.numbers({"-ngl", "--gpu-layers", "--n-gpu-layers"});
  const std::string flag =
      experts        ? fmt::format("--n-cpu-moe {}", staying)
      : staying == 0 ? "-ngl 999"
                     : fmt::format("-ngl {}", (given.size() == 1 ? given[0] : on_device) + static_cast<int64_t>(moved));
  const bool overridden = command.has({"-ot", "--override-tensor", "--cpu-moe", "-cmoe"});
  return finding(
      "partial-offload", evidence.total_ns() - new_total_ns,
      fmt::format("{}; {} of them would fit in the device's free memory.", seen,
                  staying == 0 ? "all" : std::to_string(moved)),
      fmt::format("Use {}{}, and expect about {} tokens/s in place of {}.", flag,
                  overridden ? " instead of -ot or --cpu-moe" : "", format_number(1e9 * stage.units() / new_total_ns),
                  format_number(1e9 * stage.units() / evidence.total_ns())));
}

}  // namespace opscope::analyze
