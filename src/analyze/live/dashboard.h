// What `opscope top` shows: the last minute of a run that goes on.
#pragma once

#include <deque>

#include "analyze/live/monitor.h"

namespace opscope::analyze {

class Dashboard {
 public:
  static constexpr int64_t kHistoryNs = 60'000'000'000;

  void take(Update update);

  // For a process that is known to be gone, although its capture does not say so.
  void note_end() { is_gone_ = true; }

  bool has_ended() const { return is_gone_ || exit_status_; }
  bool has_rows() const { return stretch_.profile != nullptr; }
  // The heading, the rates, the slots and the queue, and the latencies of recent requests.
  Report status() const;
  // Of the latest stretch in which the program worked. `by` is a key of `--by`.
  Report rows(std::string_view by, size_t most) const;
  Report findings() const;

 private:
  struct Moment {
    int64_t time_ns = 0;
    TokenCounts tokens;
  };

  // The latest that is at least this much older than the newest, or else the oldest.
  const Moment& moment_before(int64_t ns) const;
  bool is_serving() const { return moments_.back().tokens.prompt + moments_.back().tokens.generated > 0; }
  bool is_stretch_current() const;
  bool is_idle() const;
  // As in ", over 10.1 s that ended 1 s ago".
  std::string describe_period(model::TimeRange time) const;
  std::string rate_history() const;
  std::string latency_title() const;
  Table rates_table() const;
  Table phases_table() const;
  Table latency_table() const;

  std::string program_;
  std::optional<int> exit_status_;
  bool is_gone_ = false;
  int64_t lag_ns_ = 0;
  std::deque<Moment> moments_;
  int64_t running_ = 0;
  std::optional<int64_t> waiting_;
  std::deque<Request> requests_;
  int64_t lost_ = 0;
  Stretch stretch_;
  RecentFindings findings_;
};

}  // namespace opscope::analyze
