#include "record/ggml/cpu_sampling.h"

#include <new>

#include "record/ggml/hooks.h"
#include "record/ggml/outliers.h"
#include "record/ggml/sampler.h"
#include "record/ggml/scopes.h"

namespace opscope::record::ggml {
namespace {

using capture::SampleRole;
using Choice = Sampler::Choice;

constinit Budget ops_budget{.first_samples = 256, .bytes_per_second = 9'000};
constexpr Budget kThreadsBudget{.first_samples = 8, .bytes_per_second = 1'000};

// For the budget: an entry's size after compression, and by how much timing all threads delays a barrier.
constexpr double kLeaderEntryBytes = 1.75;
constexpr double kWorkerEntryBytes = 3;
constexpr double kTimedBarrierNs = 200;

// A larger graph is written as it runs.
constexpr size_t kMostHeldOps = 16'384;

}  // namespace

struct CpuSampler {
  LatestKind latest_kind;
  Sampler ops{ops_budget};
  Sampler threads{kThreadsBudget};
  Outliers outliers;
  std::array<TimedOp, kMostHeldOps> held;
};

namespace {

// Threads that compute graphs at the same moment each take a place of their own. Otherwise all take the first, since a
// runtime such as Go's moves its work from thread to thread. All zeroes is the state of a place that was never used.
struct Place {
  std::atomic<bool> is_taken;
  uint32_t capture;  // for which the sampler was made, counted from 1
  CpuSampler sampler;
};
constexpr size_t kPlaces = 16;

bool is_sampling = true;

std::span<Place> places() {
  static auto* const memory = static_cast<Place*>(reserve_memory(kPlaces * sizeof(Place)));
  return {memory, memory ? kPlaces : 0};
}

CpuSampler* take_sampler() {
  for (Place& place : places()) {
    if (place.is_taken.exchange(true, std::memory_order_acquire)) continue;
    const uint32_t capture = leases_started() + 1;
    return std::exchange(place.capture, capture) == capture ? &place.sampler : new (&place.sampler) CpuSampler;
  }
  return nullptr;
}

}  // namespace

void set_cpu_sampling(bool is_on) { is_sampling = is_on; }

void keep_ops_of_every_graph() { ops_budget.first_samples = UINT32_MAX; }

CpuSample::CpuSample(const SplitScope& split, int threads, bool has_barriers)
    : record{static_cast<uint32_t>(threads), has_barriers} {
  if (!is_sampling) return;
  // Such as the lookup of embeddings before each token on a GPU. Deciding would cost more than timing it.
  if (split.graph.node_count == 1 && threads == 1) {
    record.has_barriers = false;
    return;
  }
  if (!(sampler_ = take_sampler())) return;
  // Each context of llama.cpp has a backend of its own.
  kind_ = mix(mix(sampler_->latest_kind.find(split.graph, split.end.graph), mix(split.backend, backend_generation())),
              mix(sampling_era, record.threads));
  start_ns_ = monotonic_ns();
  const bool keeps_ops = sampler_->ops.choose(kind_, this_thread.graph_serial, start_ns_) != Choice::kSkip;
  record.samples_threads = has_barriers && threads > 1;
  record.has_barriers = keeps_ops && record.samples_threads &&
                        sampler_->threads.choose(kind_, this_thread.graph_serial, start_ns_) != Choice::kSkip;
  record.role = !keeps_ops                              ? SampleRole::kAlone
                : sampler_->ops.follows_skipped_graph() ? SampleRole::kSpread
                                                        : SampleRole::kInARow;
  // Writing each op as it ends costs several times as much, which matters if it is done in every graph.
  const bool holds_ops = !keeps_ops || (ops_budget.first_samples == UINT32_MAX && !record.has_barriers);
  if (holds_ops && std::cmp_less(split.graph.node_count + 1, kMostHeldOps)) held = sampler_->held;
}

bool CpuSample::finish(size_t entries) {
  if (!sampler_) return false;
  const auto count = static_cast<double>(entries);
  if (record.role != SampleRole::kAlone) {
    sampler_->ops.count_sample();
    sampler_->ops.charge({.bytes = count * kLeaderEntryBytes});
  }
  if (record.has_barriers) {
    sampler_->threads.count_sample();
    sampler_->threads.charge({count * kTimedBarrierNs, count * record.threads * kWorkerEntryBytes});
  }
  const int64_t end_ns = monotonic_ns();
  const bool is_sample = record.role != SampleRole::kAlone;
  const bool is_outlier = sampler_->outliers.keeps(kind_, end_ns, static_cast<double>(end_ns - start_ns_),
                                                   held.empty() || is_sample ? 0 : count * kLeaderEntryBytes);
  return is_sample || is_outlier;
}

CpuSample::~CpuSample() {
  for (Place& place : sampler_ ? places() : std::span<Place>()) {
    if (&place.sampler == sampler_) place.is_taken.store(false, std::memory_order_release);
  }
}

}  // namespace opscope::record::ggml
