// A run's figures as Prometheus's counters, gauges and histograms.
#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <mutex>

#include "analyze/live/monitor.h"

namespace opscope::metrics {

// One thread may update it while others read it.
class Metrics {
 public:
  Metrics();

  void take(const analyze::Update& update);
  void set_capture(bool is_followed, std::optional<uintmax_t> free_disk_bytes);
  // In Prometheus's text format.
  std::string text() const;

 private:
  // Counters of one name. A recorded program chooses the values of their labels, so their number is bounded here.
  class LabelledCounters {
   public:
    explicit LabelledCounters(prometheus::Family<prometheus::Counter>& family) : family_(family) {}
    void add(prometheus::Labels labels, double amount);

   private:
    prometheus::Family<prometheus::Counter>& family_;
    size_t series_ = 0;
  };

  prometheus::Family<prometheus::Counter>& counters(const std::string& name, const std::string& help);
  prometheus::Family<prometheus::Gauge>& gauges(const std::string& name, const std::string& help);
  prometheus::Histogram& histogram(const std::string& name, const std::string& help);
  void take_serving(const analyze::Serving& serving);
  void take_profile(const analyze::Profile& profile);
  void take_findings(const std::vector<table::Finding>& findings);

  mutable std::mutex mutex_;  // so that a scrape sees all of an update or none of it
  prometheus::Registry registry_;
  std::vector<std::pair<int64_t analyze::TokenCounts::*, prometheus::Counter*>> tokens_;
  std::vector<std::pair<std::optional<int64_t> analyze::Latencies::*, prometheus::Histogram*>> latencies_;
  prometheus::Family<prometheus::Counter>& requests_;
  prometheus::Gauge& running_;
  prometheus::Family<prometheus::Gauge>& waiting_;
  LabelledCounters phase_seconds_;
  LabelledCounters phase_tokens_;
  LabelledCounters op_seconds_;
  LabelledCounters busy_seconds_;
  LabelledCounters lost_;
  prometheus::Family<prometheus::Gauge>& findings_;
  std::vector<prometheus::Gauge*> raised_findings_;
  prometheus::Gauge& lag_;
  prometheus::Gauge& is_followed_;
  prometheus::Family<prometheus::Gauge>& free_disk_;
};

}  // namespace opscope::metrics
