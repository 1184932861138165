#include "analyze/sampling.h"

#include <algorithm>
#include <cmath>

namespace opscope::analyze {
namespace {

using model::kNone;

// A sample that is this much slower than its twins was cold or disturbed. It counts for itself alone.
constexpr double kOutlierFactor = 1.5;

// The start of a graph that was not sampled is only estimated, so its duration may be this much too short.
constexpr double kDurationSlack = 1.03;

struct Class {
  std::vector<uint32_t> samples;
  std::vector<uint32_t> passed_over;
};

double duration_of(const model::Trace& trace, uint32_t split) {
  return static_cast<double>(trace.spans[trace.splits[split].span].duration_ns);
}

double op_time_of(const model::Trace& trace, uint32_t split) {
  double total_ns = 0;
  for (const model::Span& op : trace.ops_of(trace.splits[split])) total_ns += static_cast<double>(op.duration_ns);
  return total_ns;
}

std::vector<uint32_t> without_outliers(const model::Trace& trace, std::vector<uint32_t> samples) {
  std::ranges::sort(samples, {}, [&](uint32_t split) { return duration_of(trace, split); });
  const double limit_ns = kOutlierFactor * duration_of(trace, samples[(samples.size() - 1) / 2]);
  std::erase_if(samples, [&](uint32_t split) { return duration_of(trace, split) > limit_ns; });
  return samples;
}

// Each split passed over is taken to have run the average sample's ops. They cannot have taken longer than it did;
// and where its shapes differ from the samples', its own duration is the only guide.
void spread(const model::Trace& trace, const Class& group, bool same_shapes, Weighting& weighting) {
  const std::vector<uint32_t> samples = without_outliers(trace, group.samples);
  const auto count = static_cast<double>(samples.size());
  double op_ns = 0;
  double split_ns = 0;
  for (const uint32_t sample : samples) {
    op_ns += op_time_of(trace, sample);
    // The waits between steps are no part of a normal run.
    const bool stepped = trace.spans[trace.splits[sample].span].method == model::Method::kStepped;
    split_ns += stepped ? op_time_of(trace, sample) : duration_of(trace, sample);
  }
  double passed_ns = 0;
  for (const uint32_t split : group.passed_over) passed_ns += duration_of(trace, split);
  const double by_count = static_cast<double>(group.passed_over.size()) / count;
  const double by_time = same_shapes ? std::min(by_count, kDurationSlack * passed_ns / std::max(op_ns, 1.0))
                                     : passed_ns / std::max(split_ns, 1.0);
  for (const uint32_t sample : samples) {
    weighting.weights[sample].calls += by_count;
    weighting.weights[sample].time += by_time;
  }
  weighting.estimated += group.passed_over.size();
}

}  // namespace

Weighting weigh_splits(const model::Trace& trace, const std::vector<uint32_t>& stage_of) {
  Weighting weighting;
  weighting.weights.resize(trace.splits.size());
  // Stage, backend, and either a graph with whether it was launched as one, or a family.
  using Key = std::tuple<uint32_t, model::StringId, uint32_t, bool>;
  std::map<Key, Class> by_graph;
  for (uint32_t index = 0; index < trace.splits.size(); ++index) {
    const model::Split& split = trace.splits[index];
    if (stage_of[index] == kNone) continue;
    if (split.has_ops) {
      weighting.weights[index] = {1, 1};
      ++weighting.timed;
    }
    // Only devices are sampled. A host's split without ops was lost, and is shown as such.
    if (split.on_device && split.graph != kNone) {
      Class& group = by_graph[{stage_of[index], split.backend, split.graph, split.as_device_graph}];
      (split.has_ops ? group.samples : group.passed_over).push_back(index);
    } else if (!split.has_ops) {
      weighting.untimed.push_back(index);
    }
  }

  // A graph that was never sampled borrows from the one of its family that is nearest in duration.
  std::map<Key, std::vector<const Class*>> sampled_of_family;
  const auto family_key = [&](const Key& key) {
    return Key{std::get<0>(key), std::get<1>(key), trace.graphs[std::get<2>(key)].family, false};
  };
  for (auto& [key, group] : by_graph) {
    if (group.samples.empty()) continue;
    sampled_of_family[family_key(key)].push_back(&group);
    spread(trace, group, true, weighting);
  }
  for (const auto& [key, group] : by_graph) {
    if (!group.samples.empty()) continue;
    const auto relatives = sampled_of_family.find(family_key(key));
    if (relatives == sampled_of_family.end()) {
      weighting.untimed.insert(weighting.untimed.end(), group.passed_over.begin(), group.passed_over.end());
      continue;
    }
    const double own_ns = duration_of(trace, group.passed_over.back());
    const Class* nearest = std::ranges::min(relatives->second, {}, [&](const Class* other) {
      return std::abs(duration_of(trace, other->samples.back()) - own_ns);
    });
    spread(trace, {nearest->samples, group.passed_over}, false, weighting);
  }
  return weighting;
}

}  // namespace opscope::analyze
