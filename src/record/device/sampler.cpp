#include "record/device/sampler.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "capture/settings.h"
#include "record/core/hash.h"

namespace opscope::record::device {

Mode configured_mode() {
  const char* setting = std::getenv(capture::kGpuModeVariable);
  const std::string_view name = setting ? setting : "";
  return name == "every" ? Mode::kEvery : name == "exact" ? Mode::kExact : name == "off" ? Mode::kOff : Mode::kSampled;
}

// This runs before the device has work, so it looks at one layer's worth of nodes and the last.
uint64_t kind_of(const ggml::abi::Graph& graph) {
  constexpr int kNodesRead = 40;
  const auto scale_of = [](const ggml::abi::Tensor& node) {
    uint64_t scale = 0;
    for (const int64_t extent : node.shape) scale = scale << 8 | std::bit_width(static_cast<uint64_t>(extent - 1));
    return scale;
  };
  const auto& name = graph.nodes[0]->name;
  uint64_t kind =
      mix(hash_text({name.data(), strnlen(name.data(), name.size())}), static_cast<uint64_t>(graph.node_count));
  for (int i = 0; i < std::min(graph.node_count, kNodesRead); ++i) kind = mix(kind, scale_of(*graph.nodes[i]));
  return mix(kind, scale_of(*graph.nodes[graph.node_count - 1]));
}

Sampler::Choice Sampler::choose(uint64_t kind, uint64_t graph_serial, int64_t now_ns) {
  if (graph_serial != graph_serial_) {
    period_ns_ = graph_serial_ == UINT64_MAX ? 0 : now_ns - graph_start_ns_;
    // Time that went unused is not saved up: a burst of samples would be felt.
    debt_ns_ = std::max(debt_ns_ - budget_share_ * static_cast<double>(period_ns_), 0.0);
    affordable_ = debt_ns_ == 0;
    graph_serial_ = graph_serial;
    graph_start_ns_ = now_ns;
  }
  if (find(kind).samples < kSamplesOfEachKind) return Choice::kRequired;
  return affordable_ ? Choice::kAffordable : Choice::kSkip;
}

void Sampler::count_sample(uint64_t kind) {
  Kind& known = find(kind);
  if (known.samples < kSamplesOfEachKind) ++known.samples;
}

Sampler::Kind& Sampler::find(uint64_t kind) {
  constexpr size_t kProbes = 16;
  for (size_t i = 0; i < kProbes; ++i) {
    Kind& entry = kinds_[(kind + i) % kinds_.size()];
    if (entry.key == 0) entry.key = kind;
    if (entry.key == kind) return entry;
  }
  // A program with this many kinds is left to the budget, or its samples would have no end.
  Kind& shared = kinds_[kind % kinds_.size()];
  shared.samples = kSamplesOfEachKind;
  return shared;
}

}  // namespace opscope::record::device
