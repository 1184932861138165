// What can be made of runs that are open.
#pragma once

#include "analyze/diff/diff.h"
#include "library/open.h"
#include "write/export/export.h"
#include "write/page/page.h"

namespace opscope::library {

struct Reported {
  analyze::Profile profile;
  table::Report report;
};
Reported report(const FilteredRun& run, const analyze::ReportOptions& options);

// Each side has at least one run, and `options` one key.
analyze::Diff diff(const analyze::DiffSide& a, const analyze::DiffSide& b, const analyze::DiffOptions& options);

// Of one side, or of two with their diffs. It shows the first run of each. All must have been made shareable.
write::Page page(const std::vector<std::vector<FilteredRun>>& sides, size_t max_spans);

// The run must have been made shareable. The output's remarks are for the user.
void export_as(const FilteredRun& run, const write::ExportFormat& format, write::Output& output);

struct Answer {
  table::Table rows;
  std::vector<table::Note> notes;  // on what the file lacks
};
// The file may also be a database that `export_as` wrote. Otherwise only the tables that the statement reads are made.
Answer query(const std::string& path, const OpenOptions& options, const std::string& sql);

}  // namespace opscope::library
