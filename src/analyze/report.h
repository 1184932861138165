// Puts a report together from the sections that were asked for.
#pragma once

#include <set>

#include "analyze/profile.h"
#include "analyze/table.h"

namespace opscope::analyze {

struct Fact {
  std::string key;
  std::variant<Cell, bool, std::vector<std::string>, std::map<std::string, std::string>, std::map<std::string, int64_t>>
      value;
};

struct Report {
  std::vector<std::string> heading;  // the summary, for people
  std::vector<Fact> summary;         // and for programs
  std::vector<model::Note> notes;    // what is missing or uncertain
  std::vector<Finding> findings;
  std::vector<Table> tables;
  std::string main_table;  // the key of the one that a CSV holds; empty for all of them

  const Table* find_table(std::string_view key) const;
};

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

Report make_report(const Profile& profile, const ReportOptions& options);

// Cuts every ranked table down to `top` rows.
void keep_top(Report& report, size_t top);

}  // namespace opscope::analyze
