// The report on a run with experiments.
#pragma once

#include <functional>

#include "analyze/report.h"

namespace opscope::analyze {

// Adds their notes, findings and tables. Those about time no longer hold, and make way for them.
void add_experiments(const Profile& profile, const ReportOptions& options, Report& report);

void add_numerics(const Profile& profile, Report& report);
void add_routes(const Profile& profile, Report& report);

struct Divergence {
  Report report;
  double largest_difference = 0;  // relative; infinite where only one side is finite
};
// Where two runs with `--numerics` first part ways.
Divergence divergence_report(const model::Catalog& a, const model::Catalog& b, const Filter& filter, double tolerance);

// Adds a note if an item of the list in this variable has selected nothing.
void note_unmatched(const model::Run& run, const std::string& variable, Report& report,
                    const std::function<bool(const std::string&)>& has_selected);

// `ffn_out-3 (MUL_MAT with blk.3.ffn_down.weight)`.
std::string describe_node(const model::MeasuredNode& node);
// `a, b and c`, or the first few and how many more.
std::string list_names(const std::vector<std::string>& names);

}  // namespace opscope::analyze
