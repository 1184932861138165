#include "analyze/view/lanes.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "analyze/units.h"
#include "analyze/view/detail.h"

namespace opscope::analyze {
namespace {

using model::kNone;
using model::Span;

constexpr size_t kMaxRowsOfTrack = 256;

enum Level : uint8_t { kOutline, kOps, kKernels };
constexpr std::array<std::string_view, 3> kLevelNames = {"spans", "ops", "kernels"};

struct Entry {
  const Span* span;
  std::span<const model::ThreadTime> threads = {};
};

// Calls `visit(level, entry)` for every span that the filter admits.
template <class Visitor>
void for_each_span(const Profile& profile, Visitor&& visit) {
  const model::Trace& trace = profile.trace;
  const Filter& filter = profile.filter;
  const bool every_stage = filter.phases.empty() && filter.contexts.empty();
  const auto shown = [&](uint32_t span) {
    return (every_stage || profile.stage_of_span(span) != kNone) && trace.spans[span].start_ns < filter.to_ns &&
           trace.spans[span].end_ns() >= filter.from_ns;
  };
  std::vector<bool> picked;
  for (const model::OpGroup& group : trace.groups)
    picked.push_back(!filter.picks_rows() || filter.admits(trace, group));
  const auto op_shown = [&](const Span& op) { return picked[op.subject] && filter.admits_time(op.start_ns); };

  for (uint32_t i = 0; i < trace.spans.size(); ++i) {
    if (shown(i)) visit(kOutline, Entry{&trace.spans[i]});
  }
  for (const model::Split& split : trace.splits) {
    for (uint32_t i = 0; i < split.op_count && shown(split.span); ++i) {
      const Span& op = trace.ops[split.first_op + i];
      if (op_shown(op)) visit(kOps, Entry{&op, trace.threads_of(split, i)});
    }
  }
  for (const Span& kernel : trace.kernel_runs) {
    const Span* op = kernel.parent == kNone ? nullptr : &trace.ops[kernel.parent];
    if (!op || (op_shown(*op) && (op->parent == kNone || shown(op->parent)))) visit(kKernels, Entry{&kernel});
  }
}

// Puts each span, given in order, into the first row that has room for it.
class Rows {
 public:
  Rows(std::string track, std::string_view holds) : track_(std::move(track)), holds_(holds) {}

  // Returns the row, or nothing if the most rows allowed are all in use.
  std::optional<size_t> place(LaneSpan span, size_t first_row, std::span<const model::ThreadTime> threads = {}) {
    span.duration_ns = std::max<int64_t>(span.duration_ns, 0);
    size_t row = first_row;
    while (row < lanes_.size() &&
           lanes_[row].spans.back().start_ns + lanes_[row].spans.back().duration_ns > span.start_ns)
      ++row;
    if (row == kMaxRowsOfTrack) return std::nullopt;
    Lane& lane = row < lanes_.size() ? lanes_[row] : lanes_.emplace_back(Lane{track_, holds_, {}, {}});
    lane.thread_work.resize(std::max(lane.thread_work.size(), threads.size()));
    for (size_t i = 0; i < threads.size(); ++i) {
      const double share = threads[i].work_ns / std::max(static_cast<double>(span.duration_ns), 1.0);
      lane.thread_work[i].resize(lane.spans.size());
      lane.thread_work[i].push_back(static_cast<uint8_t>(std::clamp(std::lround(255 * share), 1L, 255L)));
    }
    lane.spans.push_back(span);
    return row;
  }

  void move_to(std::vector<Lane>& lanes) {
    for (Lane& lane : lanes_) {
      for (std::vector<uint8_t>& work : lane.thread_work) work.resize(lane.spans.size());
      lanes.push_back(std::move(lane));
    }
  }

 private:
  std::string track_;
  std::string_view holds_;
  std::vector<Lane> lanes_;
};

// Steps that follow each other in one stage make one span of its phase.
void add_phases(const Profile& profile, Subjects& subjects, std::vector<Lane>& lanes) {
  std::vector<LaneSpan> spans;
  for (const Stage& stage : profile.stages) {
    const uint32_t subject = subjects.of({{"kind", "phase"}, {"name", profile.stage_name(stage)}});
    int64_t end_ns = INT64_MIN;
    for (const uint32_t index : stage.steps) {
      const Step& step = profile.timeline.steps[index];
      if (step.start_ns > end_ns) spans.push_back({step.start_ns, 0, subject});
      end_ns = std::max(end_ns, step.end_ns);
      spans.back().duration_ns = end_ns - spans.back().start_ns;
    }
  }
  std::ranges::stable_sort(spans, {}, &LaneSpan::start_ns);
  Rows rows("", "phases");
  for (const LaneSpan& span : spans) rows.place(span, 0);
  rows.move_to(lanes);
}

std::string track_name(const model::Trace& trace, const model::Track& track) {
  const std::string& name = trace.strings[track.name];
  return trace.run.processes.size() > 1 ? fmt::format("{} · pid {}", name, trace.run.processes[track.process].pid)
                                        : name;
}

// Returns how many spans found no row.
size_t add_track(const Profile& profile, Level level, std::vector<Entry>& entries, Subjects& subjects,
                 std::vector<Lane>& lanes) {
  const model::Trace& trace = profile.trace;
  const auto order = [](const Entry& entry) { return std::pair(entry.span->start_ns, -entry.span->duration_ns); };
  if (!std::ranges::is_sorted(entries, {}, order)) std::ranges::stable_sort(entries, {}, order);
  Rows rows(track_name(trace, trace.tracks[entries.front().span->track]), kLevelNames[level]);
  std::unordered_map<const Span*, size_t> row_of_parent;
  size_t unplaced = 0;
  for (const auto& [span, threads] : entries) {
    const bool may_nest = level == kOutline && span->parent != kNone;
    const auto parent = may_nest ? row_of_parent.find(&trace.spans[span->parent]) : row_of_parent.end();
    const auto row = rows.place({span->start_ns, span->duration_ns, subjects.of(*span)},
                                parent == row_of_parent.end() ? 0 : parent->second + 1, threads);
    if (row && level == kOutline) row_of_parent[span] = *row;
    unplaced += row ? 0 : 1;
  }
  rows.move_to(lanes);
  return unplaced;
}

// So that what does the work is on the first screen.
std::vector<size_t> busiest_first(const model::Trace& trace) {
  std::vector<double> op_ns(trace.tracks.size());
  for (const Span& op : trace.ops) op_ns[op.track] += static_cast<double>(op.duration_ns);
  std::vector<size_t> tracks(op_ns.size());
  std::iota(tracks.begin(), tracks.end(), 0);
  std::ranges::stable_sort(tracks, {}, [&](size_t i) { return std::pair(-op_ns[i], trace.tracks[i].on_device); });
  return tracks;
}

std::string count_of(size_t count) { return format_count(static_cast<double>(count)); }

}  // namespace

void add_lanes(const Profile& profile, size_t max_spans, Subjects& subjects, RunView& view) {
  const model::Trace& trace = profile.trace;
  // Graphs, splits and copies are kept throughout, unless they alone would take half the room.
  size_t outline_spans = 0;
  for_each_span(profile, [&](Level level, const Entry& /*entry*/) { outline_spans += level == kOutline ? 1 : 0; });
  const size_t always_kept = outline_spans <= max_spans / 2 ? outline_spans : 0;
  const auto is_detail = [&](Level level) { return level != kOutline || always_kept == 0; };
  const SpanCensus census = [&](const auto& add) {
    for_each_span(profile, [&](Level level, const Entry& entry) {
      if (is_detail(level)) add(entry.span->start_ns, 1 + entry.threads.size());
    });
  };
  const Detail detail(profile, census, max_spans - always_kept);

  std::vector<std::array<std::vector<Entry>, kLevelNames.size()>> of_track(trace.tracks.size());
  for_each_span(profile, [&](Level level, const Entry& entry) {
    if (!is_detail(level) || detail.keeps(entry.span->start_ns)) of_track[entry.span->track][level].push_back(entry);
  });
  add_phases(profile, subjects, view.lanes);
  size_t unplaced = 0;
  for (const size_t track : busiest_first(trace)) {
    for (const Level level : {kOutline, kOps, kKernels}) {
      if (!of_track[track][level].empty())
        unplaced += add_track(profile, level, of_track[track][level], subjects, view.lanes);
    }
  }

  Table& left_out = view.data.emplace_back(Table{"left_out", "", {{"start_ns", ""}, {"end_ns", ""}}, {}, {}});
  for (const auto& [start_ns, end_ns] : detail.left_out_ns(trace.run.wall_ns))
    left_out.rows.push_back({start_ns, end_ns});
  if (detail.kept_spans < detail.all_spans) {
    view.report.notes.push_back(
        {"detail-left-out",
         fmt::format("The timeline holds {} of {} spans: its hatched stretches have no {}. Tables, totals and findings "
                     "are of the whole run. To see a stretch in full, give --from and --to, or raise --max-spans.",
                     count_of(always_kept + detail.kept_spans), count_of(always_kept + detail.all_spans),
                     always_kept > 0 ? "ops, kernels or thread times" : "spans")});
  }
  if (unplaced > 0) {
    view.report.notes.push_back(
        {"rows-left-out", fmt::format("The timeline leaves out {} spans that overlap more than {} others on a track.",
                                      count_of(unplaced), kMaxRowsOfTrack - 1)});
  }
}

}  // namespace opscope::analyze
