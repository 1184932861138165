// Decides which graphs get their detail recorded, on any backend, so that the detail stays within a budget of time and
// bytes.
#pragma once

#include "record/ggml/kinds.h"

namespace opscope::record::ggml {

struct Budget {
  // Of each kind. These are outside the budget. The first run of a kind is cold, so one sample would not do.
  uint32_t first_samples = 2;
  // Of the run's time. Time that went unused is not saved up, since a burst of samples would be felt.
  double time_share = 0.0005;
  double bytes_per_second = 10'000;
  // Bytes are saved up to this many, so that a server which is mostly idle has all of its graphs sampled.
  double most_saved_bytes = 500'000;
};

struct SampleCost {
  double ns = 0;  // by which the program was held up
  double bytes = 0;

  void add(const SampleCost& more) { *this = {ns + more.ns, bytes + more.bytes}; }
};

class Sampler {
 public:
  // A kind that has gone without a sample for this long gets one even if the bytes are spent.
  static constexpr int64_t kOverdueNs = 10'000'000'000;

  explicit Sampler(Budget budget = {}) : budget_(budget), spare_bytes_(budget.most_saved_bytes) {}

  enum class Choice : uint8_t { kSkip, kAffordable, kFirst };

  // All splits of one graph, which `graph_serial` identifies, are affordable or none is.
  Choice choose(uint64_t kind, uint64_t graph_serial, int64_t now_ns);

  // These three are about the split of the latest choice.
  bool follows_skipped_graph() const { return follows_skipped_graph_; }
  void count_sample();
  void charge(SampleCost cost);

 private:
  struct Coverage {
    uint32_t samples = 0;
    bool was_skipped = false;
    int64_t sampled_at_ns = 0;
  };
  void begin_graph(uint64_t graph_serial, int64_t now_ns);

  Budget budget_;
  double spare_bytes_;
  double debt_ns_ = 0;
  uint64_t graph_serial_ = UINT64_MAX;
  int64_t graph_start_ns_ = 0;
  bool has_time_ = false;
  bool has_bytes_ = false;
  bool follows_skipped_graph_ = false;
  Choice choice_ = Choice::kSkip;
  Coverage* coverage_ = nullptr;
  KindTable<Coverage> kinds_;
};

}  // namespace opscope::record::ggml
