#include "analyze/pieces/sampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "analyze/devices/critical_path.h"
#include "base/statistics.h"

namespace opscope::analyze {
namespace {

using model::kNone;

// A sample that is this much slower than its twins was cold or disturbed. It counts for itself alone.
constexpr double kOutlierFactor = 1.5;

// The start of a graph that was not sampled is only estimated, so its duration may be this much too short.
constexpr double kDurationSlack = 1.03;

// Graphs whose sizes are more than four times apart divide their time among their ops too differently.
constexpr int kMostSizeClassesApart = 4;

// Of a split's duration: with this much in ops, the device hardly waited for the host.
constexpr double kBusyShare = 0.85;

// With fewer spread samples than this, their noise is worse than the bias of those that were timed in a row.
constexpr double kEnoughSpreadSamples = 8;

double duration_of(const model::Trace& trace, uint32_t split) {
  return static_cast<double>(trace.spans[trace.splits[split].span].duration_ns);
}

int depth_class_of(const LiveKeys& keys) {
  constexpr double kFewKeys = 32;
  return keys.per_query < kFewKeys ? 0 : 1 + static_cast<int>(2 * std::log2(keys.per_query / kFewKeys));
}

// Of parallel ops, only those on the critical path need the split's time.
double op_time_of(const model::Trace& trace, uint32_t split) {
  double total_ns = 0;
  if (trace.splits[split].has_parallel_ops) {
    for (const PathStretch& stretch : path_within(trace, trace.splits[split]))
      total_ns += stretch.work ? static_cast<double>(stretch.duration_ns()) : 0;
    return total_ns;
  }
  for (const model::Span& op : trace.ops_of(trace.splits[split])) total_ns += static_cast<double>(op.duration_ns);
  return total_ns;
}

// Of the nodes that compute a result of their own: one that writes into a view may show a whole KV cache. There is at
// least one entry.
std::vector<double> elements_of_nodes(const model::Graph& graph) {
  std::vector<double> elements;
  for (uint32_t node = 0; node < graph.node_count; ++node) {
    const model::Tensor& tensor = graph.tensors[node];
    if (tensor.does_work() && tensor.view_source == kNone) elements.push_back(tensor.elements());
  }
  return elements.empty() ? std::vector{1.0} : elements;
}

std::vector<uint32_t> without_outliers(const model::Trace& trace, std::vector<uint32_t> samples) {
  std::ranges::sort(samples, {}, [&](uint32_t split) { return duration_of(trace, split); });
  const double limit_ns = kOutlierFactor * duration_of(trace, samples[(samples.size() - 1) / 2]);
  std::erase_if(samples, [&](uint32_t split) { return duration_of(trace, split) > limit_ns; });
  return samples;
}

// Each split passed over is taken to have run the average sample's ops, which cannot have taken longer than it did.
//
// On the host they take the same share of its duration as of the samples'. On a device the duration also holds waits
// for the host, which come and go. So there it is the guide only for other shapes than the samples', and only if it is
// launched as they were and they kept the device busy.
void spread(const Cohort& sampled, const Cohort& passed, bool same_shapes, model::Weight& weight) {
  const double by_count = passed.passed_over / sampled.typical_samples;
  const double by_size = passed.passed_elements / sampled.sampled_elements;
  weight.size = (weight.size * weight.calls + by_size) / (weight.calls + by_count);
  weight.calls += by_count;
  const double by_duration = passed.passed_ns / std::max(sampled.sampled_split_ns, 1.0);
  const double most = kDurationSlack * passed.passed_ns / std::max(sampled.sampled_op_ns, 1.0);
  const bool is_busy_alike = passed.as_device_graph == sampled.as_device_graph &&
                             sampled.sampled_op_ns >= kBusyShare * sampled.sampled_split_ns;
  weight.time +=
      !passed.on_device || (!same_shapes && is_busy_alike) ? by_duration : std::min(std::max(by_count, by_size), most);
}

// A graph that was never sampled borrows from the relative that is nearest in size, then in its launch and
// depth, then in duration. Duration alone would mislead where launches take the time, whatever the size of the batch.
// Null if none is near.
const Cohort* nearest_to(const Cohort& cohort, const std::vector<Cohort>& all, const std::vector<uint32_t>& relatives) {
  const Cohort& nearest = all[std::ranges::min(relatives, {}, [&](uint32_t other) {
    return std::tuple(std::abs(all[other].size_class - cohort.size_class),
                      all[other].as_device_graph != cohort.as_device_graph,
                      std::abs(all[other].depth_class - cohort.depth_class),
                      std::abs(all[other].last_sample_ns - cohort.last_passed_ns));
  })];
  return std::abs(nearest.size_class - cohort.size_class) > kMostSizeClassesApart ? nullptr : &nearest;
}

}  // namespace

void Cohort::add(const Cohort& later) {
  typical_samples += later.typical_samples;
  sampled_elements += later.sampled_elements;
  passed_elements += later.passed_elements;
  sampled_op_ns += later.sampled_op_ns;
  sampled_split_ns += later.sampled_split_ns;
  passed_over += later.passed_over;
  passed_ns += later.passed_ns;
  passed_in_window_ns += later.passed_in_window_ns;
  if (later.typical_samples > 0) last_sample_ns = later.last_sample_ns;
  if (later.passed_over > 0) last_passed_ns = later.last_passed_ns;
}

Cohorts find_cohorts(const model::Trace& trace, const ColdCalls& cold_calls, const std::vector<uint32_t>& stage_of,
                     const std::vector<LiveKeys>& live_keys, model::TimeRange window) {
  Cohorts cohorts{{}, std::vector<uint32_t>(trace.splits.size(), kNone)};
  std::map<decltype(Cohort().key()), uint32_t> known;
  std::vector<std::vector<uint32_t>> samples;
  std::vector<double> median_elements;
  for (uint32_t index = 0; index < trace.splits.size(); ++index) {
    const model::Split& split = trace.splits[index];
    if (stage_of[index] == kNone || !split.takes_part_in_sampling()) continue;
    const Cohort empty{stage_of[index],
                       split.backend,
                       split.graph,
                       split.as_device_graph,
                       split.role == model::SampleRole::kInARow,
                       split.on_device,
                       split.on_device ? 0 : depth_class_of(live_keys[index])};
    const auto [entry, is_new] = known.try_emplace(empty.key(), cohorts.all.size());
    Cohort& cohort = is_new ? cohorts.all.emplace_back(empty) : cohorts.all[entry->second];
    if (is_new) {
      const std::vector<double> elements = elements_of_nodes(trace.graphs[split.graph]);
      cohort.size_class = static_cast<int>(2 * std::log2(std::reduce(elements.begin(), elements.end())));
      cohort.working_nodes = static_cast<uint32_t>(elements.size());
      median_elements.push_back(base::median(elements));
    }
    samples.resize(cohorts.all.size());
    if (split.has_ops) {
      samples[entry->second].push_back(index);
      cohort.last_sample_ns = duration_of(trace, index);
      continue;
    }
    ++cohort.passed_over;
    cohort.passed_elements += median_elements[entry->second];
    cohort.passed_ns += cohort.last_passed_ns = duration_of(trace, index);
    cohort.passed_in_window_ns += window.overlap_ns(trace.spans[split.span].start_ns, trace.spans[split.span].end_ns());
  }
  for (uint32_t index = 0; index < samples.size(); ++index) {
    if (samples[index].empty()) continue;
    Cohort& cohort = cohorts.all[index];
    // A sample that the window cuts has lost some of its ops, so it stands for others only if no whole one can.
    const auto is_cut = [&](uint32_t sample) {
      const model::Span& span = trace.spans[trace.splits[sample].span];
      return window.overlap_ns(span.start_ns, span.end_ns()) < span.duration_ns;
    };
    if (!std::ranges::all_of(samples[index], is_cut)) std::erase_if(samples[index], is_cut);
    for (const uint32_t sample : without_outliers(trace, std::move(samples[index]))) {
      cohorts.of_split[sample] = index;
      ++cohort.typical_samples;
      cohort.sampled_elements += median_elements[index];
      const auto cold_ns = static_cast<double>(cold_calls.ns_of(trace.splits[sample]));
      const double op_ns = op_time_of(trace, sample) - cold_ns;
      cohort.sampled_op_ns += op_ns;
      // The waits between steps are no part of a normal run.
      const bool stepped = trace.spans[trace.splits[sample].span].method == model::Method::kStepped;
      cohort.sampled_split_ns += stepped ? op_ns : duration_of(trace, sample) - cold_ns;
    }
  }
  return cohorts;
}

Weighting weigh(const model::Catalog& catalog, const std::vector<Cohort>& cohorts) {
  Weighting weighting{std::vector<model::Weight>(cohorts.size()), std::vector<bool>(cohorts.size())};
  // Relatives run the same ops. A prompt's first batches have no outputs, and so fewer ops than its last. The inputs
  // are not compared, since with several devices ggml takes turns among four copies of them, which have different
  // names.
  const auto ops_of = [&](const Cohort& it) {
    return std::tuple(it.stage, it.backend, catalog.graphs[it.graph].ops_hash, it.working_nodes);
  };
  std::map<decltype(ops_of(Cohort())), std::vector<uint32_t>> sampled_with_ops;
  std::map<decltype(Cohort().key()), uint32_t> sampled;
  for (uint32_t index = 0; index < cohorts.size(); ++index) {
    if (cohorts[index].typical_samples == 0) continue;
    sampled_with_ops[ops_of(cohorts[index])].push_back(index);
    sampled.emplace(cohorts[index].key(), index);
  }
  // The cohorts of one graph that have samples: the spread one, and if need be the one in a row.
  const auto lenders_like = [&](Cohort like) {
    std::vector<uint32_t> lenders;
    // A graph's kernels are the same however they are launched, but only in a CUDA graph do they never wait for the
    // host.
    like.is_in_a_row = false;
    const bool was_as_graph = std::exchange(like.as_device_graph, true);
    like.as_device_graph = was_as_graph || sampled.contains(like.key());
    for (const bool is_in_a_row : {false, true}) {
      like.is_in_a_row = is_in_a_row;
      if (const auto found = sampled.find(like.key()); found != sampled.end()) lenders.push_back(found->second);
      if (!lenders.empty() && cohorts[lenders[0]].typical_samples >= kEnoughSpreadSamples) break;
    }
    return lenders;
  };
  for (uint32_t index = 0; index < cohorts.size(); ++index) {
    const Cohort& cohort = cohorts[index];
    if (cohort.passed_over == 0) continue;
    std::vector<uint32_t> lenders = lenders_like(cohort);
    const bool same_shapes = !lenders.empty() && !catalog.graphs[cohort.graph].has_varying_shapes;
    const auto relatives = sampled_with_ops.find(ops_of(cohort));
    if (lenders.empty() && relatives != sampled_with_ops.end()) {
      if (const Cohort* nearest = nearest_to(cohort, cohorts, relatives->second)) lenders = lenders_like(*nearest);
    }
    weighting.is_untimed[index] = lenders.empty();
    Cohort pool{.as_device_graph = !lenders.empty() && cohorts[lenders[0]].as_device_graph};
    for (const uint32_t lender : lenders) pool.add(cohorts[lender]);
    for (const uint32_t lender : lenders) spread(pool, cohort, same_shapes, weighting.weights[lender]);
  }
  return weighting;
}

}  // namespace opscope::analyze
