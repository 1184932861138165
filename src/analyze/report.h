// Puts a report together from the sections that were asked for.
#pragma once

#include <set>

#include "analyze/profile/profile.h"
#include "table/table.h"

namespace opscope::analyze {

struct ReportOptions {
  std::string by = "op";
  bool chose_grouping = false;
  std::set<std::string> sections;
  std::optional<size_t> top;
  // Each of these is a table, and with any of them the usual ones are not shown.
  size_t top_ops = 0;
  size_t top_kernels = 0;
  bool inefficiency = false;
};

struct Section {
  std::string_view name;
  std::string_view description;
};
std::span<const Section> sections();

// What the profile for such a report must gather.
Wanted wanted_for(const ReportOptions& options);
Report make_report(const Profile& profile, const ReportOptions& options);

}  // namespace opscope::analyze
