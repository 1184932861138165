#include "analyze/profile/roofs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "analyze/naming/names.h"
#include "analyze/pieces/scope_sums.h"

namespace opscope::analyze {
namespace {

namespace roof = model::roof;

bool belongs_to(const model::Run& run, const model::Roof& candidate, const std::string& backend, bool on_device) {
  if (!on_device) return candidate.device == "CPU";
  const auto device = std::ranges::find(run.devices, backend, &model::Device::backend);
  return candidate.device == backend || (device != run.devices.end() && candidate.device == device->description);
}

// Roofs and working sets, worked out once for each backend of each stage.
class Setting {
 public:
  explicit Setting(const Profile& profile) : profile_(profile) {}

  const Roofs& roofs(const OpTotal& total) {
    const model::StringId backend = profile_.group_of(total).backend;
    return roofs_
        .try_emplace({backend, total.threads}, profile_.catalog.run, profile_.catalog.strings[backend], total.on_device,
                     total.threads)
        .first->second;
  }

  // Weights and the KV cache come round once a graph. Any other op works on what the op before it has just written.
  double working_set_bytes(const OpTotal& total) {
    if (stages_seen_.insert(total.stage).second) add_up_streamed_bytes(profile_.stages[total.stage]);
    if (!streams(total)) return total.cost->bytes() / total.calls;
    // The weights of the ops that a filter has left out pass through the caches all the same.
    const bool lacks_weights = !profile_.filter.name.empty() && !attends(total);
    return std::max(streamed_bytes_[key_of(total)],
                    lacks_weights ? weight_bytes_of(profile_.group_of(total).graph) : 0);
  }

 private:
  void add_up_streamed_bytes(const Stage& stage) {
    const double graphs = std::max(static_cast<double>(stage.graphs), 1.0);
    for (const uint32_t index : stage.totals) {
      const OpTotal& total = profile_.totals[index];
      if (total.cost && streams(total)) streamed_bytes_[key_of(total)] += total.cost->bytes_read / graphs;
    }
  }
  double weight_bytes_of(model::GraphId id) {
    const auto [entry, is_new] = weight_bytes_.try_emplace(id);
    const model::Catalog& catalog = profile_.catalog;
    const model::Graph& graph = catalog.graphs[id];
    for (uint32_t index = 0; is_new && index < graph.node_count; ++index) {
      if (!is_matrix_product(catalog, graph.tensors[index])) continue;
      const std::optional<Cost> cost = cost_of(catalog, {id, {}, {index}, {}});
      entry->second += cost ? cost->weight_bytes : 0;
    }
    return entry->second;
  }
  bool attends(const OpTotal& total) const {
    const model::OpGroup& group = profile_.group_of(total);
    return is_attention(profile_.catalog, profile_.catalog.graphs[group.graph], main_node(profile_.catalog, group));
  }
  bool streams(const OpTotal& total) const {
    return total.cost->weight_bytes > total.cost->bytes() / 2 || attends(total);
  }
  // Each device has caches of its own, and all backends on the host share the processor's.
  std::tuple<uint32_t, model::StringId, bool> key_of(const OpTotal& total) const {
    return {total.stage, total.on_device ? profile_.group_of(total).backend : model::StringId::kEmpty, attends(total)};
  }

  const Profile& profile_;
  std::map<std::pair<model::StringId, uint32_t>, Roofs> roofs_;
  std::map<std::tuple<uint32_t, model::StringId, bool>, double> streamed_bytes_;
  std::map<uint32_t, double> weight_bytes_;  // by graph
  std::set<uint32_t> stages_seen_;
};

}  // namespace

std::string_view arithmetic_of(const model::Catalog& catalog, const model::OpGroup& group, const Roofs& roofs) {
  if (group.stated_work) return is_float_type(catalog.strings[group.stated_work->dtype]) ? roof::kF32 : roof::kInt8;
  const model::Tensor& node = main_node(catalog, group);
  const std::string& op = catalog.strings[node.op];
  const model::Tensor* matrix = catalog.graphs[group.graph].source(node, 0);
  if (is_hadamard_transform(catalog, node)) return roof::kF32;
  const bool multiplies_matrices = op.starts_with("MUL_MAT") || op.starts_with("CONV_") || op == "OUT_PROD";
  if (op == "FLASH_ATTN_EXT") return roof::kF16;
  if (!multiplies_matrices || !matrix || catalog.strings[group.backend] == "BLAS") return roof::kF32;
  // Tensor cores multiply 8-bit floats as fast as 8-bit integers.
  if (matrix->block_elements > 1 || matrix->block_bytes == 1) return roof::kInt8;
  return matrix->block_bytes == 2 ? roof::kF16 : roofs.rate(roof::kTf32) ? roof::kTf32 : roof::kF32;
}

Roofs::Roofs(const model::Run& run, const std::string& backend, bool on_device, uint32_t threads) {
  // Of each kind, the fewest measured threads that are at least as many as were used, or else the most.
  struct Threads {
    int64_t most = 0;
    int64_t enough = INT64_MAX;
  };
  std::map<std::string, Threads> of_kind;
  for (const model::Roof& candidate : run.roofs) {
    if (!belongs_to(run, candidate, backend, on_device)) continue;
    auto& [most, enough] = of_kind[candidate.kind];
    most = std::max(most, candidate.threads);
    if (threads > 0 && candidate.threads >= threads) enough = std::min(enough, candidate.threads);
  }
  // A later roof replaces an earlier one, and the user's own come last.
  for (const model::Roof& candidate : run.roofs) {
    const auto [most, enough] = of_kind[candidate.kind];
    if (!belongs_to(run, candidate, backend, on_device) ||
        (candidate.threads != 0 && candidate.threads != std::min(enough, most)))
      continue;
    (candidate.kind == roof::kCache ? cache_rates_[static_cast<double>(candidate.size_bytes)]
                                    : rates_[candidate.kind]) = candidate.per_second;
  }
}

std::optional<double> Roofs::rate(std::string_view kind) const {
  const auto found = rates_.find(kind);
  return found == rates_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<double> Roofs::bandwidth_for(double working_set_bytes) const {
  const std::optional<double> memory = rate(roof::kMemory);
  if (!memory || working_set_bytes <= 0) return memory;
  double seconds = 0;
  double placed_bytes = 0;
  for (const auto& [size_bytes, cache_rate] : cache_rates_) {
    const double bytes = std::min(size_bytes, working_set_bytes) - placed_bytes;
    seconds += bytes / std::max(cache_rate, *memory);
    placed_bytes += bytes;
  }
  return working_set_bytes / (seconds + (working_set_bytes - placed_bytes) / *memory);
}

std::optional<Note> note_on_given_roofs(const Profile& profile) {
  const model::Run& run = profile.catalog.run;
  std::set<std::string> devices(profile.survey.device_backends.begin(), profile.survey.device_backends.end());
  devices.insert("CPU");
  for (const model::Device& device : run.devices) {
    if (devices.contains(device.backend)) devices.insert(device.description);
  }
  for (const model::Roof& given : std::span(run.roofs).last(run.given_roofs)) {
    if (!devices.contains(given.device)) {
      return Note{"roof-unused", fmt::format("A roof was given for '{}', but this run's devices are {}.", given.device,
                                             fmt::join(devices, ", "))};
    }
    if (given.kind == roof::kCache && given.size_bytes == 0)
      return Note{"roof-unused", "A cache's roof counts only with its size, as in CPU:cache=200,bytes=33554432."};
  }
  return std::nullopt;
}

std::vector<std::optional<Floor>> floors_of(const Profile& profile) {
  std::vector<std::optional<Floor>> floors(profile.totals.size());
  if (profile.catalog.run.roofs.empty()) return floors;
  Setting setting(profile);
  for (size_t i = 0; i < floors.size(); ++i) {
    const OpTotal& total = profile.totals[i];
    // What limits an all-reduce is the link between devices, which has no roof.
    if (!total.cost || std::isnan(total.cost->bytes()) || is_all_reduce(profile.catalog, profile.group_of(total)))
      continue;
    const Roofs& roofs = setting.roofs(total);
    const std::string_view arithmetic = arithmetic_of(profile.catalog, profile.group_of(total), roofs);
    const std::optional<double> bandwidth = roofs.bandwidth_for(setting.working_set_bytes(total));
    const std::optional<double> rate = roofs.rate(arithmetic);
    const double moving_ns = bandwidth ? 1e9 * total.cost->bytes() / *bandwidth : 0;
    const double computing_ns = rate ? 1e9 * total.cost->flops / *rate : 0;
    // With only a bandwidth, an op that does little with each byte is still sure to be bound by it.
    constexpr double kLowIntensity = 8;
    if (!bandwidth || (!rate && total.cost->flops > kLowIntensity * total.cost->bytes())) continue;
    const double memory = *roofs.rate(roof::kMemory);
    const std::string_view level = *bandwidth > 1.5 * memory ? roof::kCache : roof::kMemory;
    floors[i] = Floor{.ns = std::max(computing_ns, moving_ns),
                      .bound = std::string(computing_ns > moving_ns ? arithmetic : level),
                      .uncached_ns = std::max(computing_ns, 1e9 * total.cost->bytes() / memory)};
  }
  return floors;
}

BandwidthLimit bandwidth_limit_of(const Profile& profile, uint32_t stage) {
  BandwidthLimit limit;
  Setting setting(profile);
  double least_ns = 0;
  // The devices of a tensor split read their shares at the same time.
  std::map<model::StringId, double> share_ns;
  for (const DeviceTime& device : profile.stages[stage].devices) {
    if (device.is_in_tensor_split) share_ns[device.backend] = 0;
  }
  bool known = profile.stages[stage].untimed_ns.empty();
  for (const uint32_t index : profile.stages[stage].totals) {
    const OpTotal& total = profile.totals[index];
    if (!total.cost || is_all_reduce(profile.catalog, profile.group_of(total))) continue;
    limit.cost.add(*total.cost);
    const std::optional<double> bandwidth = setting.roofs(total).bandwidth_for(setting.working_set_bytes(total));
    // A device's token also looks up one row on the CPU, whose roof need not be known for that.
    known = known && (bandwidth || total.total_ns < 0.02 * static_cast<double>(profile.stages[stage].total_ns));
    const model::StringId backend = profile.group_of(total).backend;
    if (bandwidth)
      (share_ns.contains(backend) ? share_ns[backend] : least_ns) += 1e9 * total.cost->bytes() / *bandwidth;
  }
  if (!share_ns.empty()) least_ns += std::ranges::max(std::views::values(share_ns));
  if (known && least_ns > 0 && !profile.catalog.run.roofs.empty()) limit.least_ns = least_ns;
  return limit;
}

}  // namespace opscope::analyze
