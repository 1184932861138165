#include "metrics/linux/metrics.h"

#include <prometheus/text_serializer.h>

#include "analyze/tables/grouping.h"

namespace opscope::metrics {
namespace {

using analyze::Latencies;
using analyze::TokenCounts;

constexpr double kSecondsPerNs = 1e-9;
constexpr size_t kMostSeriesOfOneName = 256;
constexpr size_t kLongestLabelBytes = 80;

// ggml's RPC backend has its server's address in its name, as in `RPC0[10.0.0.7:50052]`.
std::string backend_label(const std::string& name) { return name.substr(0, name.find('[')); }

const char* outcome_label(std::optional<analyze::Outcome> outcome) {
  return outcome == analyze::Outcome::kAnswered ? "answered"
         : outcome == analyze::Outcome::kCutOff ? "cut_off"
                                                : "unknown";
}

// From a token on a fast GPU to a long answer on a CPU.
prometheus::Histogram::BucketBoundaries latency_buckets() {
  return {0.001, 0.002, 0.003, 0.005, 0.0075, 0.01, 0.015, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2,
          0.3,   0.5,   0.75,  1,     2,      3,    5,     10,   20,   30,   60,    120, 300,  600};
}

}  // namespace

void Metrics::LabelledCounters::add(prometheus::Labels labels, double amount) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~'; };
  for (auto& [name, value] : labels) {
    if (value.size() > kLongestLabelBytes || !std::ranges::all_of(value, is_plain)) value = "other";
  }
  if (!family_.Has(labels) && ++series_ > kMostSeriesOfOneName) {
    for (auto& [name, value] : labels) value = "other";
  }
  family_.Add(labels).Increment(amount);
}

prometheus::Family<prometheus::Counter>& Metrics::counters(const std::string& name, const std::string& help) {
  return prometheus::BuildCounter().Name("opscope_" + name + "_total").Help(help).Register(registry_);
}

prometheus::Family<prometheus::Gauge>& Metrics::gauges(const std::string& name, const std::string& help) {
  return prometheus::BuildGauge().Name("opscope_" + name).Help(help).Register(registry_);
}

prometheus::Histogram& Metrics::histogram(const std::string& name, const std::string& help) {
  auto& family = prometheus::BuildHistogram().Name("opscope_" + name + "_seconds").Help(help).Register(registry_);
  return family.Add({}, latency_buckets());
}

Metrics::Metrics()
    : requests_(counters("requests", "Requests that have ended.")),
      running_(gauges("requests_running", "Requests in the latest batch.").Add({})),
      waiting_(gauges("requests_waiting", "HTTP requests that have arrived and are not in the latest batch.")),
      phase_seconds_(counters("phase_seconds", "Time spent in each phase.")),
      phase_tokens_(counters("phase_tokens", "Tokens of each phase, without rejected drafts.")),
      op_seconds_(counters("op_seconds", "Time spent in each op. Names in brackets are time outside ops.")),
      busy_seconds_(counters("backend_busy_seconds", "Time in which each backend was computing.")),
      lost_(counters("lost_records", "Records that were lost, so that other figures are too low.")),
      findings_(gauges("finding", "1 while the last minute has this finding, and 0 afterwards.")),
      lag_(gauges("lag_seconds", "How far the figures are behind the program.").Add({})),
      is_followed_(
          gauges("following", "0 if the capture cannot be read, so that the other figures stand still.").Add({})),
      free_disk_(gauges("capture_disk_free_bytes", "Room on the capture's disk. Recording stops when there is none.")) {
  const auto count_tokens = [&](int64_t TokenCounts::*count, const std::string& name, const std::string& help) {
    tokens_.emplace_back(count, &counters(name + "_tokens", help).Add({}));
  };
  count_tokens(&TokenCounts::prompt, "prompt", "Tokens of prompts that were computed.");
  count_tokens(&TokenCounts::cached, "cached", "Tokens of prompts that came from the cache instead.");
  count_tokens(&TokenCounts::generated, "generated", "Tokens of answers.");
  count_tokens(&TokenCounts::drafted, "drafted", "Tokens that speculation proposed.");
  count_tokens(&TokenCounts::accepted, "accepted", "Drafted tokens that were accepted.");
  latencies_ = {
      {&Latencies::queue_ns, &histogram("request_queue", "From a request's arrival to its first batch.")},
      {&Latencies::first_token_ns, &histogram("request_first_token", "From a request's arrival to its first token.")},
      {&Latencies::per_token_ns, &histogram("request_per_token", "A request's mean time for each later token.")},
      {&Latencies::total_ns, &histogram("request_duration", "From a request's arrival to the end of its reply.")},
  };
  // Prometheus's rate() misses the first increase of a series that did not begin at 0.
  for (const char* outcome : {"answered", "cut_off", "unknown"}) requests_.Add({{"outcome", outcome}});
  is_followed_.Set(1);
}

void Metrics::take(const analyze::Update& update) {
  if (!update.run) return;
  const std::lock_guard lock(mutex_);
  lag_.Set(static_cast<double>(update.lag_ns) * kSecondsPerNs);
  take_serving(update.serving);
  if (update.stretch && update.stretch->profile) take_profile(*update.stretch->profile);
  if (update.findings) take_findings(update.findings->list);
  for (const auto& [cause, count] : update.lost) lost_.add({{"cause", cause}}, static_cast<double>(count));
}

void Metrics::take_serving(const analyze::Serving& serving) {
  for (const auto& [count, counter] : tokens_)
    counter->Increment(std::max(static_cast<double>(serving.tokens.*count) - counter->Value(), 0.0));
  running_.Set(static_cast<double>(serving.running));
  if (serving.waiting) waiting_.Add({}).Set(static_cast<double>(*serving.waiting));
  for (const analyze::Request& request : serving.settled) {
    requests_.Add({{"outcome", outcome_label(request.outcome)}}).Increment();
    const Latencies times(request);
    for (const auto& [latency, histogram] : latencies_) {
      if (const std::optional<int64_t> ns = times.*latency)
        histogram->Observe(static_cast<double>(*ns) * kSecondsPerNs);
    }
  }
}

void Metrics::take_profile(const analyze::Profile& profile) {
  for (const analyze::Stage& stage : profile.stages) {
    const prometheus::Labels phase = {{"phase", stage.phase.name()}};
    phase_seconds_.add(phase, static_cast<double>(stage.total_ns) * kSecondsPerNs);
    if (stage.tokens) phase_tokens_.add(phase, static_cast<double>(*stage.tokens));
  }
  const table::Table ops = analyze::rows_table(profile, analyze::grouping_named("op"));
  for (const table::Cells& row : ops.rows) {
    op_seconds_.add({{"op", ops.get<std::string>(row, "name").value_or("")},
                     {"backend", backend_label(ops.get<std::string>(row, "backend").value_or(""))}},
                    static_cast<double>(ops.get<int64_t>(row, "total_ns").value_or(0)) * kSecondsPerNs);
  }
  for (const auto& [backend, ns] : analyze::busy_ns_by_backend(profile))
    busy_seconds_.add({{"backend", backend_label(backend)}}, ns * kSecondsPerNs);
}

void Metrics::take_findings(const std::vector<table::Finding>& findings) {
  for (prometheus::Gauge* gauge : raised_findings_) gauge->Set(0);
  raised_findings_.clear();
  for (const table::Finding& finding : findings)
    raised_findings_.emplace_back(&findings_.Add({{"id", finding.id}}))->Set(1);
}

void Metrics::set_capture(bool is_followed, std::optional<uintmax_t> free_disk_bytes) {
  const std::lock_guard lock(mutex_);
  is_followed_.Set(is_followed ? 1 : 0);
  if (free_disk_bytes) free_disk_.Add({}).Set(static_cast<double>(*free_disk_bytes));
}

std::string Metrics::text() const {
  const std::lock_guard lock(mutex_);
  return prometheus::TextSerializer().Serialize(registry_.Collect());
}

}  // namespace opscope::metrics
