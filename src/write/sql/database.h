// An SQLite database. All its functions throw an error with SQLite's own words.
#pragma once

#include <functional>
#include <memory>
#include <set>

#include "base/error.h"
#include "table/table.h"

struct sqlite3;

namespace opscope::write {

// There was no room for a database in the folder for temporary files.
struct ScratchError : base::Error {
  explicit ScratchError(const std::string& message) : Error(base::ErrorKind::kSystem, message) {}
};

class Database {
 public:
  using Inserter = std::function<void(const table::Cells& row)>;

  // With an empty path, it is a temporary one that moves from memory to a file as it grows.
  static Database create(const std::string& path);
  static Database open_read_only(const std::string& path);

  void execute(const char* sql);
  Inserter inserter(std::string_view table, size_t columns);

  // These two take one statement, which may only read. The first does not run it, and looks through views.
  std::set<std::string> tables_read_by(const std::string& sql);
  table::Table query(const std::string& sql);

 private:
  Database(const std::string& path, int flags);

  std::shared_ptr<sqlite3> handle_;
};

constexpr std::string_view kDatabaseMagic = "SQLite format 3";

}  // namespace opscope::write
