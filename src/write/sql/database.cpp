#include "write/sql/database.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "write/cells.h"

namespace opscope::write {
namespace {

using Statement = std::shared_ptr<sqlite3_stmt>;

void check(sqlite3* handle, int status) {
  if (status == SQLITE_NOMEM) throw std::bad_alloc();
  if (status == SQLITE_FULL || status == SQLITE_IOERR)
    throw ScratchError(fmt::format("{}; a run's database is built in TMPDIR", sqlite3_errmsg(handle)));
  if (status != SQLITE_OK && status != SQLITE_ROW && status != SQLITE_DONE)
    throw base::usage_error(sqlite3_errmsg(handle));
}

// Null if the text holds no statement.
Statement prepare(sqlite3* handle, const char* sql, const char** rest = nullptr) {
  sqlite3_stmt* statement = nullptr;
  check(handle, sqlite3_prepare_v2(handle, sql, -1, &statement, rest));
  return {statement, sqlite3_finalize};
}

int bind(sqlite3_stmt* statement, int place, const table::Cell& cell) {
  if (const auto* integer = std::get_if<int64_t>(&cell)) return sqlite3_bind_int64(statement, place, *integer);
  if (const auto* number = std::get_if<double>(&cell)) return sqlite3_bind_double(statement, place, *number);
  if (const auto* text = std::get_if<std::string>(&cell))
    return sqlite3_bind_text(statement, place, printable(*text, true).c_str(), -1, SQLITE_TRANSIENT);
  return sqlite3_bind_null(statement, place);
}

table::Cell cell_at(sqlite3_stmt* statement, int column) {
  switch (sqlite3_column_type(statement, column)) {
    case SQLITE_NULL: return {};
    case SQLITE_INTEGER: return static_cast<int64_t>(sqlite3_column_int64(statement, column));
    case SQLITE_FLOAT: return sqlite3_column_double(statement, column);
    default:
      const auto* text = static_cast<const char*>(sqlite3_column_blob(statement, column));
      return std::string(text ? text : "", static_cast<size_t>(sqlite3_column_bytes(statement, column)));
  }
}

// A column's name says its unit, as in the schema. Other numbers are shown in full.
table::Unit unit_of(const table::Table& table, size_t column) {
  const std::string& name = table.columns[column].key;
  const auto holds = [&]<class T>(const T& /*type*/) {
    return std::ranges::any_of(table.rows, [&](const auto& row) { return std::holds_alternative<T>(row[column]); });
  };
  if (holds(std::string())) return table::Unit::kText;
  if (name.ends_with("_ns")) return table::Unit::kTime;
  if (name.ends_with("bytes")) return table::Unit::kBytes;
  return holds(0.0) ? table::Unit::kThreeDecimals : table::Unit::kCount;
}

// `tables` may be null.
int allow_reading(void* tables, int action, const char* detail, const char* value, const char* /*c*/,
                  const char* /*d*/) {
  if (tables && action == SQLITE_READ) static_cast<std::set<std::string>*>(tables)->insert(base::lower_case(detail));
  const bool describes = action == SQLITE_PRAGMA && (std::string_view(detail).starts_with("table_") ||
                                                     (std::string_view(detail) == "user_version" && !value));
  return action == SQLITE_ATTACH || (action == SQLITE_PRAGMA && !describes) ? SQLITE_DENY : SQLITE_OK;
}

Statement prepare_reading(sqlite3* handle, const std::string& sql, std::set<std::string>* tables) {
  sqlite3_set_authorizer(handle, allow_reading, tables);
  const char* rest = nullptr;
  Statement statement = prepare(handle, sql.c_str(), &rest);
  if (!statement || prepare(handle, rest)) throw base::usage_error("give exactly one statement");
  if (!sqlite3_stmt_readonly(statement.get())) throw base::usage_error("a query may only read");
  return statement;
}

}  // namespace

Database Database::create(const std::string& path) {
  Database database(path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX);
  // It is filled once, and thrown away if that fails.
  database.execute("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
  return database;
}

Database::Database(const std::string& path, int flags) {
  sqlite3* handle = nullptr;
  const int status = sqlite3_open_v2(path.c_str(), &handle, flags, nullptr);
  handle_.reset(handle, sqlite3_close_v2);
  check(handle, status);
}

Database Database::open_read_only(const std::string& path) {
  return {std::filesystem::absolute(path).string(), SQLITE_OPEN_READONLY};
}

void Database::execute(const char* sql) {
  check(handle_.get(), sqlite3_exec(handle_.get(), sql, nullptr, nullptr, nullptr));
}

Database::Inserter Database::inserter(std::string_view table, size_t columns) {
  std::string places = "?";
  for (size_t i = 1; i < columns; ++i) places += ",?";
  const Statement statement = prepare(handle_.get(), fmt::format("INSERT INTO {} VALUES ({})", table, places).c_str());
  return [handle = handle_, statement](const std::vector<table::Cell>& row) {
    for (size_t i = 0; i < row.size(); ++i) check(handle.get(), bind(statement.get(), static_cast<int>(i + 1), row[i]));
    check(handle.get(), sqlite3_step(statement.get()));
    sqlite3_reset(statement.get());
  };
}

std::set<std::string> Database::tables_read_by(const std::string& sql) {
  std::set<std::string> tables;
  const std::unique_ptr<sqlite3, void (*)(sqlite3*)> restores(
      handle_.get(), [](sqlite3* it) { sqlite3_set_authorizer(it, nullptr, nullptr); });
  prepare_reading(handle_.get(), sql, &tables);
  return tables;
}

table::Table Database::query(const std::string& sql) {
  sqlite3* handle = handle_.get();
  const Statement statement = prepare_reading(handle, sql, nullptr);

  table::Table table{"rows", "", {}, {}, {}};
  const int count = sqlite3_column_count(statement.get());
  for (int column = 0; column < count; ++column) {
    // In JSON, a second column of one name would replace the first.
    const std::string name = sqlite3_column_name(statement.get(), column);
    const bool repeats = std::ranges::count(table.columns, name, &table::Column::key) > 0;
    table.columns.push_back({repeats ? fmt::format("{}:{}", name, column + 1) : name, printable(name)});
  }
  int status = SQLITE_ROW;
  while ((status = sqlite3_step(statement.get())) == SQLITE_ROW) {
    std::vector<table::Cell>& row = table.rows.emplace_back();
    for (int column = 0; column < count; ++column) row.push_back(cell_at(statement.get(), column));
  }
  check(handle, status);
  for (size_t column = 0; column < table.columns.size(); ++column) table.columns[column].unit = unit_of(table, column);
  return table;
}

}  // namespace opscope::write
