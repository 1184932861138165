#include "analyze/view/timeline_rows.h"

#include <fmt/format.h>

#include "analyze/layout/layout.h"
#include "analyze/profile/has.h"
#include "analyze/view/allotment.h"
#include "analyze/view/detail.h"
#include "analyze/view/path_rows.h"

namespace opscope::analyze {
namespace {

constexpr size_t kMaxRowsOfTrack = 256;
constexpr std::array<std::string_view, 3> kLevelNames = {"spans", "ops", "kernels"};

void add_to_row(RowSpan span, std::span<const model::ThreadTime> threads, TimelineRow& row) {
  row.thread_work.resize(std::max(row.thread_work.size(), threads.size()));
  for (size_t i = 0; i < threads.size(); ++i) {
    const double share = threads[i].work_ns / std::max(static_cast<double>(span.duration_ns), 1.0);
    row.thread_work[i].resize(row.spans.size());
    row.thread_work[i].push_back(static_cast<uint8_t>(std::clamp(std::lround(255 * share), 1L, 255L)));
  }
  row.spans.push_back(span);
}

// Each piece has its own estimate of the clock's rate, so steps that meet at a cut may overlap or part by a little.
std::vector<RowSpan> closed_at_cuts(const std::vector<RowSpan>& spans) {
  constexpr int64_t kWidestSeamNs = 20'000;
  std::vector<RowSpan> closed;
  for (const RowSpan& span : spans) {
    if (!closed.empty() &&
        std::abs(span.start_ns - closed.back().start_ns - closed.back().duration_ns) < kWidestSeamNs) {
      const bool continues = span.subject == closed.back().subject;
      closed.back().duration_ns = span.start_ns + (continues ? span.duration_ns : 0) - closed.back().start_ns;
      if (continues) continue;
    }
    closed.push_back(span);
  }
  return closed;
}

// Steps that follow each other in one stage make one span of its phase.
std::vector<TimelineRow> rows_of_phases(const Profile& profile, Subjects& subjects) {
  std::vector<RowSpan> spans;
  for (const Stage& stage : profile.stages) {
    const uint32_t subject = subjects.of({{"kind", "phase"}, {"name", profile.stage_name(stage)}});
    for (const model::TimeRange stretch : stage.steps.stretches)
      spans.push_back({stretch.from_ns, stretch.until_ns - stretch.from_ns, subject});
  }
  std::ranges::stable_sort(spans, {}, &RowSpan::start_ns);
  if (profile.pieces.size() > 1) spans = closed_at_cuts(spans);
  LanePacker packer;
  std::map<std::pair<uint32_t, uint32_t>, TimelineRow> by_place;
  for (const RowSpan& span : spans) {
    const auto [lane, depth] = packer.place(span.start_ns, span.start_ns + span.duration_ns);
    by_place.try_emplace({lane, depth}, TimelineRow{"", "phases"}).first->second.spans.push_back(span);
  }
  std::vector<TimelineRow> rows;
  for (auto& [place, row] : by_place) {
    if (rows.size() < kMaxRowsOfTrack) rows.push_back(std::move(row));
  }
  return rows;
}

std::string count_of(size_t count) { return format_count(static_cast<double>(count)); }

class RowFiller {
 public:
  RowFiller(const Profile& profile, size_t max_spans, Subjects& subjects)
      : profile_(profile),
        subjects_(subjects),
        allotment_(profile, max_spans),
        room_(allotment_.room),
        demand_(allotment_.chosen_demand) {}

  Decoding decoding_of(size_t number) const {
    if (allotment_.is_chosen[number]) return Decoding::kSpansAndOps;
    return allotment_.keeps_outline && profile_.pieces[number].outline_spans > 0 ? Decoding::kSpans : Decoding::kNone;
  }

  void add(const WeighedPiece& piece) {
    const model::Trace& trace = piece.selection.trace;
    std::vector<ShownSpan> spans = shown_spans_of(piece.selection);
    // A run that is held in memory has its ops whether they were asked for or not.
    if (piece.has_ops) {
      keep_what_fits(piece, spans);
    } else {
      std::erase_if(spans, [](const ShownSpan& shown) { return shown.level != Level::kOutline; });
    }
    SpanSubjects subjects(subjects_, NamedOps(trace));
    for (const uint32_t index : layout_.place(trace, spans)) {
      const ShownSpan& shown = spans[index];
      const model::Span& span = *shown.span;
      kept_spans_ += room_for(shown);
      TimelineRow* row = row_of(shown);
      unplaced_ += row ? 0 : 1;
      if (!row) continue;
      const bool is_op = shown.level == Level::kOps;
      if (is_op) op_ns_[layout_.lanes[shown.lane].track] += static_cast<double>(span.duration_ns);
      add_to_row({span.start_ns, span.duration_ns, subjects.of(trace, span, piece.has_ops)},
                 is_op ? trace.threads_of(*shown.split, span) : std::span<const model::ThreadTime>(), *row);
    }
  }

  void finish(RunView& view) {
    std::vector<std::pair<const Band, std::map<Place, TimelineRow>>*> bands;
    for (auto& band : rows_) bands.push_back(&band);
    // So that what does the work is on the first screen. Several devices stand in the order of their names.
    std::ranges::stable_sort(bands, {}, [&](const auto* band) {
      const TrackList::Track& track = layout_.tracks.all()[band->first.first];
      const double op_ns = op_ns_[band->first.first];
      const bool is_by_name = track.on_device && op_ns > 0 && has::several_devices(profile_);
      return std::tuple(!is_by_name, is_by_name ? track.name : "", -op_ns, track.on_device);
    });
    for (auto* band : bands) {
      for (auto& [place, row] : band->second) {
        for (std::vector<uint8_t>& work : row.thread_work) work.resize(row.spans.size());
        view.rows.push_back(std::move(row));
      }
    }
    view.data.push_back(left_out_table());
    add_notes(view.report.notes);
  }

 private:
  using Band = std::pair<uint32_t, Level>;      // by its track
  using Place = std::pair<uint32_t, uint32_t>;  // the number of a lane, and a depth

  // The room that a piece does not use is left to the later ones.
  void keep_what_fits(const WeighedPiece& piece, std::vector<ShownSpan>& spans) {
    const size_t demand = allotment_.demand_of(profile_.pieces[piece.number]);
    const double share = static_cast<double>(demand) / static_cast<double>(demand_);
    const size_t quota =
        room_ >= demand_ || demand == demand_ ? room_ : static_cast<size_t>(share * static_cast<double>(room_));
    const auto is_always_kept = [&](const ShownSpan& shown) {
      return allotment_.keeps_outline && shown.level == Level::kOutline;
    };
    const Detail detail(piece.selection, {std::ranges::find_if_not(spans, is_always_kept), spans.end()}, quota);
    room_ -= detail.kept_spans;
    demand_ -= demand;
    left_out_[piece.number] = detail.left_out(time_of(piece.number));

    std::vector<uint32_t> new_places(spans.size(), model::kNone);
    uint32_t kept = 0;
    for (size_t index = 0; index < spans.size(); ++index) {
      ShownSpan shown = spans[index];
      if (!is_always_kept(shown) && !detail.keeps(shown.span->start_ns)) continue;
      if (shown.parent != model::kNone) shown.parent = new_places[shown.parent];
      spans[new_places[index] = kept++] = shown;
    }
    spans.resize(kept);
  }

  // Null if its track has the most rows allowed.
  TimelineRow* row_of(const ShownSpan& shown) {
    const Layout::Lane& lane = layout_.lanes[shown.lane];
    std::map<Place, TimelineRow>& rows = rows_[{lane.track, lane.level}];
    if (const auto found = rows.find({lane.number, shown.depth}); found != rows.end()) return &found->second;
    if (rows.size() == kMaxRowsOfTrack) return nullptr;
    const TrackList::Track& track = layout_.tracks.all()[lane.track];
    const auto& processes = profile_.catalog.run.processes;
    return &(
        rows[{lane.number, shown.depth}] = {
            processes.size() > 1 ? fmt::format("{} · pid {}", track.name, processes[track.process].pid) : track.name,
            kLevelNames[static_cast<size_t>(lane.level)]});
  }

  // Up to where the next begins, so that the hatching of neighbours has no gap.
  model::TimeRange time_of(size_t number) const {
    model::TimeRange time = profile_.pieces[number].time;
    if (number + 1 < profile_.pieces.size() && profile_.pieces[number + 1].outline_spans > 0)
      time.until_ns = std::max(profile_.pieces[number + 1].time.from_ns, time.from_ns);
    return time;
  }

  Table left_out_table() {
    std::vector<model::TimeRange> joined;
    for (size_t number = 0; number < profile_.pieces.size(); ++number) {
      if (!allotment_.is_chosen[number] && allotment_.demand_of(profile_.pieces[number]) > 0)
        left_out_[number] = {time_of(number)};
      for (const model::TimeRange range : left_out_[number]) {
        if (joined.empty() || range.from_ns > joined.back().until_ns) joined.push_back(range);
        joined.back().until_ns = std::max(joined.back().until_ns, range.until_ns);
      }
    }
    Table table{"left_out", "", {{"start_ns", ""}, {"end_ns", ""}}, {}, {}};
    for (const model::TimeRange range : joined) table.rows.push_back({range.from_ns, range.until_ns});
    return table;
  }

  void add_notes(std::vector<Note>& notes) const {
    if (kept_spans_ < allotment_.all_spans) {
      notes.push_back(
          {"detail-left-out",
           fmt::format(
               "The timeline holds {} of {} spans: its hatched stretches have no {}. Tables, totals and findings "
               "are of the whole run. To see a stretch in full, give --from and --until, or raise --max-spans.",
               count_of(kept_spans_), count_of(allotment_.all_spans),
               allotment_.keeps_outline ? "ops, kernels or thread times" : "spans")});
    }
    if (unplaced_ > 0) {
      notes.push_back(
          {"rows-left-out", fmt::format("The timeline leaves out {} spans that overlap more than {} others on a track.",
                                        count_of(unplaced_), kMaxRowsOfTrack - 1)});
    }
  }

  const Profile& profile_;
  Subjects& subjects_;
  const Allotment allotment_;
  size_t room_;    // that is left
  size_t demand_;  // of the chosen pieces that are still to come
  Layout layout_{true};
  std::map<Band, std::map<Place, TimelineRow>> rows_;
  std::map<uint32_t, double> op_ns_;                          // by track
  std::map<size_t, std::vector<model::TimeRange>> left_out_;  // by piece
  size_t kept_spans_ = 0;
  size_t unplaced_ = 0;
};

}  // namespace

void add_timeline(const FilteredRun& run, const Profile& profile, size_t max_spans, Subjects& subjects, RunView& view) {
  view.rows = rows_of_phases(profile, subjects);
  RowFiller filler(profile, max_spans, subjects);
  PathRows path(max_spans / 8, subjects);
  run.revisit(
      profile, [&](size_t number) { return filler.decoding_of(number); },
      [&](const WeighedPiece& piece) {
        filler.add(piece);
        if (piece.has_ops && has::several_devices(profile)) path.add(piece.selection);
      });
  path.finish(view.rows);
  filler.finish(view);
}

}  // namespace opscope::analyze
