#include "analyze/predict/placement.h"

#include <numeric>
#include <utility>

namespace opscope::analyze {
namespace {

// Before this, -ngl counted the output last, and since then it counts it first.
constexpr model::ggml::Version kFirstWithOutputFirst = {0, 9, 5};

using Part = std::pair<int, bool>;

// Layers are alike if they have the same matrices.
std::map<Part, std::set<std::string>> matrices_of_parts(const Workload& load) {
  std::map<Part, std::set<std::string>> matrices;
  for (const OpWork& work : load.ops) {
    for (const model::Tensor& tensor : std::span(work.graph.tensors).subspan(work.graph.node_count)) {
      if (!tensor.is_input && tensor.view_source == model::kNone && tensor.shape[1] > 1 && tensor.block_elements > 1)
        matrices[{work.layer, work.is_of_experts}].insert(std::to_string(tensor.bytes()));
    }
  }
  return matrices;
}

}  // namespace

Placement::Placement(const Profile& profile, const Workload& recorded) : layers_(recorded.layers) {
  const model::Catalog& catalog = profile.catalog;
  for (const OpWork& work : recorded.ops) {
    for (const model::Tensor& node : std::span(work.graph.tensors).first(work.graph.node_count)) {
      const model::Tensor* matrix = work.graph.source(node, 0);
      if (work.layer == OpWork::kNoLayer || !is_matrix_product(catalog, node) || !matrix ||
          !is_weight(catalog, work.graph, *matrix))
        continue;
      // For a large batch, a device computes with a copy of weights that are on the CPU.
      const bool is_there =
          work.on_device && (is_stored(catalog, work.graph, *matrix) || matrix->buffer == model::kNone);
      homes_[{work.layer, work.is_of_experts}] = is_there ? work.backend : std::string(kCpuBackend);
    }
  }
  for (const DeviceTime& device : recorded.stage->devices) devices_.push_back(catalog.strings[device.backend]);
  // Another tool's trace has no critical path, and so lists no devices.
  for (const auto& [part, home] : homes_) {
    if (home != kCpuBackend && std::ranges::count(devices_, home) == 0) devices_.push_back(home);
  }
}

Placement Placement::changed_by(const Change& change, const Program& program, const std::string& first_device) const {
  Placement changed = *this;
  if (!change.moves_layers()) return changed;
  if (changed.devices_.empty() && !first_device.empty()) changed.devices_ = {first_device};
  // A run that has some layers on each side shows how its build counts.
  const std::string* output_home = home_of(OpWork::kOutputLayer, false);
  const bool counts_output_first = output_home && (layers_on_cpu() > 0 && gpu_layers_for(layers_on_cpu()) > 0
                                                       ? *output_home != kCpuBackend
                                                       : !program.predates(kFirstWithOutputFirst));
  const int64_t gpu_layers =
      std::min<int64_t>(change.gpu_layers.value_or(gpu_layers_for(layers_on_cpu())), layers_ + 1);
  const int64_t first_layer = std::max<int64_t>(layers_ + (counts_output_first ? 1 : 0) - gpu_layers, 0);
  const std::vector<double> shares = change.shares.empty()
                                         ? program.given_shares(changed.devices_.size())
                                         : std::vector<double>(change.shares.begin(), change.shares.end());
  std::vector<double> ends(changed.devices_.size());
  for (size_t i = 0; i < ends.size(); ++i) {
    const auto is_there = [&](const auto& home) { return !home.first.second && home.second == changed.devices_[i]; };
    const double recorded = std::max(static_cast<double>(std::ranges::count_if(homes_, is_there)), 1e-3);
    ends[i] = (i > 0 ? ends[i - 1] : 0) + (i < shares.size() ? shares[i] : shares.empty() ? recorded : 0);
  }
  for (auto& [part, home] : changed.homes_) {
    const auto [layer, of_experts] = part;
    const int64_t place = std::min(layer, layers_) - first_layer;
    const std::string* rest = home_of(layer, false);
    const bool keeps_experts_off = change.cpu_expert_layers ? layer < *change.cpu_expert_layers
                                                            : home == kCpuBackend && rest && *rest != kCpuBackend;
    if (place < 0 || place >= gpu_layers || ends.empty() || (of_experts && keeps_experts_off)) {
      home = kCpuBackend;
      continue;
    }
    const auto device =
        std::ranges::upper_bound(ends, ends.back() * static_cast<double>(place) / static_cast<double>(gpu_layers));
    home = changed.devices_[std::min(static_cast<size_t>(device - ends.begin()), ends.size() - 1)];
  }
  return changed;
}

const std::string* Placement::home_of(int layer, bool of_experts) const {
  const auto found = homes_.find({layer, of_experts});
  return found == homes_.end() ? nullptr : &found->second;
}

int Placement::layers_on_cpu() const {
  return static_cast<int>(
      std::ranges::count_if(homes_, [](const auto& it) { return !it.first.second && it.second == kCpuBackend; }));
}

int Placement::expert_layers_on_cpu() const {
  return static_cast<int>(std::ranges::count_if(homes_, [&](const auto& it) {
    const std::string* rest = home_of(it.first.first, false);
    return it.first.second && it.second == kCpuBackend && rest && *rest != kCpuBackend;
  }));
}

int64_t Placement::gpu_layers_for(int layers_on_cpu) const {
  return layers_ + (home_of(OpWork::kOutputLayer, false) ? 1 : 0) - layers_on_cpu;
}

void move_layers(const Placement& from, const Placement& to, Workload& load) {
  std::map<Part, std::set<std::string>> matrices = matrices_of_parts(load);
  std::map<Part, std::vector<OpWork>> of_part;
  for (OpWork& work : std::exchange(load.ops, {})) of_part[{work.layer, work.is_of_experts}].push_back(std::move(work));
  std::map<std::string, size_t> lent;  // by backend, so that the lenders take turns
  for (const auto& [part, own] : of_part) {
    const std::string* before = from.home_of(part.first, part.second);
    const std::string* after = to.home_of(part.first, part.second);
    const bool moves = before && after && *before != *after;
    std::vector<const std::vector<OpWork>*> twins;
    for (const auto& [other, ops] : of_part) {
      const std::string* home = from.home_of(other.first, other.second);
      // The last layer of a prompt computes only the tokens that give an output.
      const bool is_like =
          other.second == part.second && matrices[other] == matrices[part] &&
          std::max(other.first, part.first) != OpWork::kOutputLayer &&
          (load.stage->phase == Phase::kDecode || (other.first == load.layers - 1) == (part.first == load.layers - 1));
      if (moves && is_like && home && *home == *after) twins.push_back(&ops);
    }
    for (OpWork work : twins.empty() ? own : *twins[lent[*after]++ % twins.size()]) {
      work.layer = part.first;
      if (moves && twins.empty()) {
        work.backend = *after;
        work.on_device = *after != kCpuBackend;
        work.threads = work.on_device ? 0 : load.cpu_threads;
      }
      load.ops.push_back(std::move(work));
    }
  }
}

}  // namespace opscope::analyze
