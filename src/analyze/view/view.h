// Everything that the page of `opscope view` shows of one run. The page adds rows up, and works out nothing else.
#pragma once

#include "analyze/report.h"

namespace opscope::analyze {

struct LaneSpan {
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  uint32_t subject = 0;  // a row of the table `subjects`
};

// One row of the timeline. Its spans are in order and do not overlap.
struct Lane {
  std::string track;
  std::string_view holds;  // phases, spans, ops or kernels
  std::vector<LaneSpan> spans;
  // By thread and span: how much of the span the thread worked, in 255ths. 0 where it was not timed.
  std::vector<std::vector<uint8_t>> thread_work;
};

// The tables that are about one stage alone.
struct StageView {
  std::string name;
  std::vector<Cell> phase_and_context;
  double rows_ns = 0;  // what its shares are shares of
  std::vector<Table> tables;
};

struct RunView {
  std::string name;
  Report report;
  std::vector<Table> data;        // for drawing: subjects, breakdown, steps, counters and the like
  std::vector<StageView> stages;  // as in the profile
  std::vector<Lane> lanes;
};

constexpr size_t kDefaultMaxSpans = 6'000'000;

// Totals are of the whole profile, however few spans the timeline may hold.
RunView make_view(const Profile& profile, std::string name, size_t max_spans);

}  // namespace opscope::analyze
