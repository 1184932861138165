#include "analyze/findings/balance.h"

#include <numeric>

namespace opscope::analyze {
namespace {

struct LikeCalls {
  double count = 0;
  double total_ns = 0;
};
using CallsByShape = std::map<std::string, LikeCalls>;

// How much faster `own` runs the shapes that it has in common with `other`. Nothing if those are little of its work.
std::optional<double> speed_at_same_ops(const CallsByShape& own, const CallsByShape& other) {
  constexpr double kLeastCommonShare = 0.3;
  double all_ns = 0;
  double common_ns = 0;
  double others_ns = 0;
  for (const auto& [shape, calls] : own) {
    all_ns += calls.total_ns;
    const auto same = other.find(shape);
    if (same == other.end()) continue;
    common_ns += calls.total_ns;
    others_ns += calls.count * same->second.total_ns / same->second.count;
  }
  return common_ns > kLeastCommonShare * all_ns ? std::optional(others_ns / common_ns) : std::nullopt;
}

// Without what tells virtual devices apart. Empty if it is not known; an RPC server is described by its address.
std::string make_of(const model::Run& run, const std::string& backend) {
  const auto device = std::ranges::find(run.devices, backend, &model::Device::backend);
  return device == run.devices.end() ? "" : device->description.substr(0, device->description.find(" (dev "));
}

// From its graphs, since its ops may not have been timed.
double flops_of_products(const Evidence& evidence, const DeviceTime& device) {
  double flops = 0;
  for (const OpTotal* total : evidence.totals) {
    if (device.is_in_tensor_split && evidence.profile.group_of(*total).backend == device.backend &&
        evidence.multiplies_weights(*total))
      flops += total->cost->flops;
  }
  for (const SplitTotal& split : evidence.profile.splits) {
    if (split.stage != evidence.stage_index || split.backend != device.backend || split.graph == model::kNone) continue;
    const model::Graph& graph = evidence.catalog.graphs[split.graph];
    for (uint32_t node = 0; node < graph.node_count; ++node) {
      if (!is_matrix_product(evidence.catalog, graph.tensors[node])) continue;
      flops += split.calls * cost_of(evidence.catalog, {split.graph, {}, {node}, {}}).value_or(Cost()).flops;
    }
  }
  return flops;
}

// In tenths of the largest, and reduced: 0.5 and 1 give 1 and 2.
std::vector<int> as_small_numbers(const std::vector<double>& shares) {
  constexpr double kLargest = 10;
  std::vector<int> numbers;
  int divisor = 0;
  for (const double share : shares) {
    numbers.push_back(std::max(static_cast<int>(std::lround(kLargest * share / std::ranges::max(shares))), 1));
    divisor = std::gcd(divisor, numbers.back());
  }
  for (int& number : numbers) number /= std::max(divisor, 1);
  return numbers;
}

}  // namespace

Balance::Balance(const Evidence& evidence) {
  // With less of the work than this, a device's time is mostly fixed costs.
  constexpr double kLeastTellingShare = 0.25;
  const model::Catalog& catalog = evidence.catalog;
  const std::vector<DeviceTime>& times = evidence.stage.devices;
  std::map<model::StringId, CallsByShape> products;
  std::map<model::StringId, double> reducing_ns;
  for (const OpTotal* total : evidence.totals) {
    const model::OpGroup& group = evidence.profile.group_of(*total);
    if (is_all_reduce(catalog, group)) reducing_ns[group.backend] += total->total_ns;
    if (!evidence.multiplies_weights(*total) || total->calls <= 0) continue;
    LikeCalls& calls = products[group.backend][op_name(catalog, group) + shape_name(catalog, group)];
    calls = {calls.count + total->calls, calls.total_ns + total->total_ns * evidence.profile.median_over_mean(*total)};
  }
  std::vector<double> flops;
  for (const DeviceTime& time : times) {
    devices.push_back({catalog.strings[time.backend], std::max(time.load_ns() - reducing_ns[time.backend], 1.0)});
    flops.push_back(flops_of_products(evidence, time));
  }
  const auto main = static_cast<size_t>(&busiest() - devices.data());
  for (size_t i = 0; i < devices.size(); ++i) {
    const std::string make = make_of(catalog.run, devices[i].name);
    const bool is_alike = !make.empty() && make == make_of(catalog.run, devices[main].name);
    const bool is_telling = flops[main] > 0 && flops[i] >= kLeastTellingShare * flops[main];
    if (is_alike && !is_telling) continue;
    devices[i].speed =
        speed_at_same_ops(products[times[i].backend], products[times[main].backend])
            .value_or(is_alike || !is_telling ? 1
                                              : flops[i] / devices[i].load_ns * devices[main].load_ns / flops[main]);
  }
  const double most = std::max(fastest().speed, 1e-9);
  for (DeviceLoad& device : devices) device.speed = std::max(device.speed / most, 1e-3);
}

double Balance::balanced_ns() const {
  double work = 0;
  double speed = 0;
  for (const DeviceLoad& device : devices) {
    work += device.load_ns * device.speed;
    speed += device.speed;
  }
  return work / speed;
}

std::vector<int> Balance::shares(const std::vector<double>& given) const {
  // Devices that are nearer than this differ by noise.
  constexpr double kAlikeSpeed = 0.8;
  std::vector<double> wanted;
  for (const DeviceLoad& device : devices) wanted.push_back(device.speed >= kAlikeSpeed ? 1 : device.speed);
  if (given.empty() || as_small_numbers(given) != as_small_numbers(wanted)) return as_small_numbers(wanted);
  const double all = std::reduce(wanted.begin(), wanted.end());
  double& of_busiest = wanted[static_cast<size_t>(&busiest() - devices.data())];
  const double kept = of_busiest * balanced_ns() / busiest().load_ns;
  of_busiest = kept * (all - of_busiest) / (all - kept);
  return as_small_numbers(wanted);
}

}  // namespace opscope::analyze
