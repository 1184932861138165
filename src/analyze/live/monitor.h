// Keeps up with a run that is still being recorded, in a memory that does not grow with its length.
#pragma once

#include "analyze/serving/request_finder.h"
#include "analyze/summing/make_profile.h"

namespace opscope::analyze {

// The profile of a stretch of time, without the idle time at its end. Each step is in exactly one stretch.
struct Stretch {
  model::TimeRange time;
  std::shared_ptr<const Profile> profile;  // null if the program did nothing
};

// The time in which each backend was computing. On a GPU that leaves out the gaps between kernels, where ops were
// timed.
std::map<std::string, double> busy_ns_by_backend(const Profile& profile);

struct RecentFindings {
  model::TimeRange time;  // of the work that they are about
  std::vector<Finding> list;
};

// What a request's client noticed. Each is unknown where the recording lacks a part of it.
struct Latencies {
  explicit Latencies(const Request& request);

  std::optional<int64_t> queue_ns;
  std::optional<int64_t> first_token_ns;  // from its arrival, or else from its first batch
  std::optional<int64_t> per_token_ns;    // the mean, after the first
  std::optional<int64_t> total_ns;
};

// What has changed since the previous update.
struct Update {
  int64_t now_ns = 0;               // from the start of the capture
  int64_t lag_ns = 0;               // by which it is behind
  bool is_behind = false;           // a further update may be ready at once
  const model::Run* run = nullptr;  // valid until the next update; null until the program has done anything
  Serving serving;
  std::map<std::string, int64_t> lost;  // by cause
  std::optional<Stretch> stretch;
  std::optional<RecentFindings> findings;  // of about the last minute; they replace the earlier ones
};

class Monitor {
 public:
  // Long enough for a GPU's samples to cover its kinds of graph, and for findings to see whole requests.
  static constexpr int64_t kOpStretchNs = 10'000'000'000;
  static constexpr int64_t kFindingStretchNs = 60'000'000'000;

  explicit Monitor(model::LiveSource source) : source_(std::move(source)) {}

  Update update(int64_t clock_ns);

 private:
  // Sums up one stretch after another. The first are short, so that there is soon something to show, and each is twice
  // as long as the one before until they have their usual length.
  class Stretches {
   public:
    Stretches(int64_t first_ns, int64_t usual_ns) : length_ns_(first_ns), usual_ns_(usual_ns) {}

    void add(const Selection& selection, int64_t until_ns);
    // With `is_idle`, a stretch that has steps ends early.
    std::optional<Stretch> finish_if_due(int64_t now_ns, bool is_idle);

   private:
    int64_t length_ns_;
    int64_t usual_ns_;
    std::optional<int64_t> from_ns_;
    int64_t added_until_ns_ = 0;
    std::optional<StretchSummer> summer_;
  };

  model::LiveSource source_;
  const Filter all_ = {};
  TimelineBuilder timelines_;
  RequestFinder requests_{SIZE_MAX};
  std::optional<model::Run> run_;
  int64_t now_ns_ = 0;
  Stretches for_ops_{kOpStretchNs / 8, kOpStretchNs};
  Stretches for_findings_{kFindingStretchNs / 16, kFindingStretchNs};
};

}  // namespace opscope::analyze
