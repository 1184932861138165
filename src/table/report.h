// What a command has to say, before it is given a form such as text or JSON.
#pragma once

#include <map>

#include "table/table.h"

namespace opscope::table {

struct Fact {
  std::string key;
  std::variant<Cell, bool, std::vector<std::string>, std::map<std::string, std::string>, std::map<std::string, int64_t>>
      value;
};

struct Note {
  std::string id;
  std::string text;
};

struct Report {
  std::vector<std::string> heading;  // the summary, for people
  std::vector<Fact> summary;         // and for programs
  std::vector<Note> notes;           // what is missing or uncertain
  std::vector<Finding> findings;
  std::vector<Table> tables;
  std::string main_table;  // the key of the one that a CSV holds; empty for all of them
  std::string findings_title = "Findings";

  const Table* find_table(std::string_view key) const;
};

// Cuts every ranked table down to `top` rows.
void keep_top(Report& report, size_t top);

}  // namespace opscope::table
