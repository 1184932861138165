// Opens a file as a run, from which the rest of library/ makes reports, diffs, pages, exports and answers.
//
// Nothing in library/ prints, reads a variable or keeps state of its own, so several runs can be in use at once.
#pragma once

#include "analyze/summing/filtered_run.h"
#include "privacy/anonymous.h"
#include "read/reader.h"

namespace opscope::library {

using analyze::FilteredRun;

struct OpenOptions {
  analyze::Filter filter = {};               // a negative time in it counts back from the run's end
  std::vector<model::Roof> roofs = {};       // that the user gave
  std::optional<double> ns_per_weight = {};  // of folded stacks
  read::ReadOptions reading = {};
  std::vector<std::string> rpc_servers = {};  // the captures of those that the run was a client of
};

// `path` may be "-" for standard input. The run's name is the path.
FilteredRun open(const std::string& path, const OpenOptions& options = {});

// For roofs of the machine that it ran on. Those that the user gave still come first.
void add_measured_roofs(FilteredRun& run, const std::vector<model::Roof>& roofs);
// A runtime's event file says nothing of its machine, and is as a rule read on the one that wrote it.
void lend_roofs_to_event_file(FilteredRun& run, const std::vector<model::Roof>& roofs);
// Before it goes into a page or an export: neither its name nor its pieces then hold a folder, user or host.
void make_shareable(FilteredRun& run, const privacy::Identity& identity);

// Each throws if the filter names a phase, or also a context, that the run does not have.
void check_phases(const FilteredRun& run, const analyze::Profile& profile);
analyze::Profile sum_up(const FilteredRun& run, const analyze::Wanted& wanted);

}  // namespace opscope::library
