// The part of a run that the user asked about.
#pragma once

#include <algorithm>
#include <functional>
#include <map>

#include "analyze/phases/timeline.h"

namespace opscope::analyze {

// The depths at which the shallowest and the deepest of some steps began.
struct DepthRange {
  int64_t first = 0;
  int64_t last = 0;

  std::string text() const { return std::to_string(first) + (first == last ? "" : "-" + std::to_string(last)); }
  bool operator==(const DepthRange&) const = default;
};

// A context's number, and a phase.
using StageKey = std::pair<uint32_t, Phase>;

// An empty list or pattern admits everything.
struct Filter {
  std::vector<Phase> phases;
  std::vector<uint32_t> contexts;  // by number
  int64_t from_ns = 0;
  int64_t until_ns = INT64_MAX;
  std::map<StageKey, DepthRange> stages;  // each only at these depths
  std::string name;                       // of an op, its tensor or its weight
  std::string backend;

  bool admits(const Step& step, const Timeline& timeline) const;
  bool admits(const model::Catalog& catalog, const model::OpGroup& group) const;
  bool admits(const model::Catalog& catalog, const model::Copy& copy) const;
  model::TimeRange window() const { return {from_ns > 0 ? from_ns : INT64_MIN, until_ns}; }
  bool limits_time() const { return from_ns > 0 || until_ns < INT64_MAX; }
  bool operator==(const Filter&) const = default;
  bool admits_time(int64_t ns) const { return ns >= from_ns && ns < until_ns; }
  // Loading is a phase like any other, but its time and copies are in the tables of ops only on request.
  bool counts_in_rows(const Phase& phase) const { return phase != Phase::kLoad || !phases.empty(); }
  // If so, the rows no longer add up to the time of their phases.
  bool picks_rows() const { return !name.empty() || !backend.empty(); }
  // Of the changes to one level, in order of time, keeps those in the window. The level that it opens with is among
  // them.
  template <class Change, class TimeOf>
  void clip_changes(std::vector<Change>& changes, TimeOf time_of) const {
    if (!limits_time()) return;
    changes.erase(std::ranges::lower_bound(changes, until_ns, {}, time_of), changes.end());
    const auto after_start = std::ranges::upper_bound(changes, from_ns, {}, time_of);
    if (after_start != changes.begin())
      std::invoke(time_of, *changes.erase(changes.begin(), after_start - 1)) = from_ns;
  }
  int64_t clipped_ns(int64_t start_ns, int64_t end_ns) const {
    return std::max<int64_t>(std::min(end_ns, until_ns) - std::max(start_ns, from_ns), 0);
  }
};

// Ignores case. A pattern with `*` or `?` must match all of the text; one without may match any part.
bool matches_pattern(std::string_view text, std::string_view pattern);

}  // namespace opscope::analyze
