// Decides which graphs have their ops timed on a device, so that the timing stays within a share of the run.
#pragma once

#include <array>
#include <cstdint>

#include "record/ggml/abi.h"

namespace opscope::record::device {

enum class Mode : uint8_t { kSampled, kEvery, kExact, kOff };

// From the recorder's settings.
Mode configured_mode();

// Alike for graphs that are built alike and whose extents are within a factor of two.
uint64_t kind_of(const ggml::abi::Graph& graph);

class Sampler {
 public:
  // The first run of a kind is cold, so one sample would not do.
  static constexpr uint8_t kSamplesOfEachKind = 2;
  // The rest of the 1% goes to what is recorded of every graph.
  static constexpr double kBudgetShare = 0.001;

  explicit Sampler(double budget_share = kBudgetShare) : budget_share_(budget_share) {}

  enum class Choice : uint8_t { kSkip, kAffordable, kRequired };

  // All splits of one graph, which `graph_serial` identifies, are affordable or none is.
  Choice choose(uint64_t kind, uint64_t graph_serial, int64_t now_ns);
  void count_sample(uint64_t kind);
  void charge(double cost_ns) { debt_ns_ += cost_ns; }

  // From the start of the graph before the current one to the current one's.
  int64_t period_ns() const { return period_ns_; }

 private:
  struct Kind {
    uint64_t key = 0;
    uint8_t samples = 0;
  };
  Kind& find(uint64_t kind);

  std::array<Kind, 4096> kinds_{};
  double budget_share_;
  double debt_ns_ = 0;
  uint64_t graph_serial_ = UINT64_MAX;
  int64_t graph_start_ns_ = 0;
  int64_t period_ns_ = 0;
  bool affordable_ = false;
};

}  // namespace opscope::record::device
