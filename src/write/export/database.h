// A run as an SQLite database, to save or to ask. docs/query.md has the schema.
#pragma once

#include <functional>
#include <memory>

#include "analyze/profile.h"
#include "analyze/table.h"

struct sqlite3;

namespace opscope::write {

// All throw an error with SQLite's own words.
class Database {
 public:
  // In memory, and empty.
  Database();
  static Database of(const analyze::Profile& profile);
  static Database open_read_only(const std::string& path);

  void execute(const char* sql);
  // Gives a function that adds one row to the table.
  std::function<void(const std::vector<analyze::Cell>&)> inserter(std::string_view table, size_t columns);
  // One statement, which may only read.
  analyze::Table query(const std::string& sql);
  std::string serialized();

 private:
  Database(const std::string& path, int flags);

  std::shared_ptr<sqlite3> handle_;
};

constexpr std::string_view kDatabaseMagic = "SQLite format 3";

}  // namespace opscope::write
