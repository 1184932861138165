// The part of a run that the user asked about.
#pragma once

#include <algorithm>
#include <map>

#include "analyze/timeline.h"

namespace opscope::analyze {

// The depths at which the shallowest and the deepest of some steps began.
struct DepthRange {
  int64_t first = 0;
  int64_t last = 0;

  std::string text() const { return std::to_string(first) + (first == last ? "" : "-" + std::to_string(last)); }
};

// A context's number, and a phase.
using StageKey = std::pair<uint32_t, Phase>;

// An empty list or pattern admits everything.
struct Filter {
  std::vector<Phase> phases;
  std::vector<uint32_t> contexts;  // by number
  int64_t from_ns = 0;
  int64_t to_ns = INT64_MAX;
  std::map<StageKey, DepthRange> stages;  // each only at these depths
  std::string name;                       // of an op, its tensor or its weight
  std::string backend;

  bool admits(const Step& step, const Timeline& timeline) const;
  bool admits(const model::Trace& trace, const model::OpGroup& group) const;
  bool admits(const model::Trace& trace, const model::Copy& copy) const;
  bool admits_time(int64_t ns) const { return ns >= from_ns && ns < to_ns; }
  // If so, the rows no longer add up to the time of their phases.
  bool picks_rows() const { return !name.empty() || !backend.empty(); }
  int64_t clipped_ns(int64_t start_ns, int64_t end_ns) const {
    return std::max<int64_t>(std::min(end_ns, to_ns) - std::max(start_ns, from_ns), 0);
  }
};

// Ignores case. A pattern with `*` or `?` must match all of the text; one without may match any part.
bool matches_pattern(std::string_view text, std::string_view pattern);

}  // namespace opscope::analyze
