// Everything that the page of `opscope view` shows of one run. The page adds rows up, and works out nothing else.
#pragma once

#include "analyze/report.h"
#include "analyze/summing/filtered_run.h"

namespace opscope::analyze {

struct RowSpan {
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  uint32_t subject = 0;  // a row of the table `subjects`
};

// One row of the timeline. Its spans are in order and do not overlap.
struct TimelineRow {
  std::string track;
  std::string_view holds;  // phases, path, spans, ops or kernels
  std::vector<RowSpan> spans = {};
  // By thread and span: how much of the span the thread worked, in 255ths. 0 where it was not timed.
  std::vector<std::vector<uint8_t>> thread_work = {};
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
  std::vector<TimelineRow> rows;
};

constexpr size_t kDefaultMaxSpans = 6'000'000;

// What the profile for a view must gather.
Wanted wanted_for_view();
// Totals are of the whole profile, however few spans the timeline may hold.
RunView make_view(const FilteredRun& run, const Profile& profile, size_t max_spans);

}  // namespace opscope::analyze
