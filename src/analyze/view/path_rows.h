// The timeline's row for the critical path through several devices, and one for the waits of each.
#pragma once

#include "analyze/devices/shown_path.h"
#include "analyze/view/subjects.h"
#include "analyze/view/view.h"

namespace opscope::analyze {

class PathRows {
 public:
  PathRows(size_t max_spans, Subjects& subjects) : room_(max_spans), subjects_(subjects) {}

  void add(const Selection& selection) {
    const ShownPath path = shown_path_of(selection);
    if (!path.has_several_devices) return;
    fill("critical path", "on the critical path", selection.trace, path.stretches);
    for (const auto& [device, waits] : path.waits) {
      const std::string& name = selection.trace.strings[device];
      fill(name + " waits for", name + " waits for this", selection.trace, waits);
    }
  }

  void finish(std::vector<TimelineRow>& rows) {
    for (auto& [key, row] : rows_) rows.push_back(std::move(row));
  }

 private:
  void fill(const std::string& track, const std::string& detail, const model::Trace& trace,
            std::vector<PathStretch> stretches) {
    std::ranges::stable_sort(stretches, {}, &PathStretch::start_ns);
    std::vector<RowSpan>& spans =
        rows_.try_emplace({track != "critical path", track}, TimelineRow{track, "path"}).first->second.spans;
    std::map<PathPart, uint32_t> subjects;
    for (const PathStretch& stretch : stretches) {
      // Threads that compute at once have a path each, and a row has room for one.
      const int64_t start_ns = spans.empty()
                                   ? stretch.start_ns
                                   : std::max(stretch.start_ns, spans.back().start_ns + spans.back().duration_ns);
      if (start_ns >= stretch.end_ns || room_ == 0) continue;
      const auto [subject, is_new] = subjects.try_emplace(stretch.part);
      if (is_new)
        subject->second = subjects_.of({{"kind", "path"}, {"name", stretch.part.name(trace)}, {"detail", detail}});
      spans.push_back({start_ns, stretch.end_ns - start_ns, subject->second});
      --room_;
    }
  }

  size_t room_;
  Subjects& subjects_;
  std::map<std::pair<bool, std::string>, TimelineRow> rows_;
};

}  // namespace opscope::analyze
