#include "write/export/database.h"

#include <fmt/core.h>
#include <sqlite3.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "write/cells.h"
#include "write/export/export.h"

namespace opscope::write {
namespace {

using Statement = std::shared_ptr<sqlite3_stmt>;

void check(sqlite3* handle, int status) {
  if (status == SQLITE_NOMEM) throw std::bad_alloc();
  if (status != SQLITE_OK && status != SQLITE_ROW && status != SQLITE_DONE)
    throw base::usage_error(sqlite3_errmsg(handle));
}

// Null if the text holds no statement.
Statement prepare(sqlite3* handle, const char* sql, const char** rest = nullptr) {
  sqlite3_stmt* statement = nullptr;
  check(handle, sqlite3_prepare_v2(handle, sql, -1, &statement, rest));
  return {statement, sqlite3_finalize};
}

int bind(sqlite3_stmt* statement, int place, const analyze::Cell& cell) {
  if (const auto* integer = std::get_if<int64_t>(&cell)) return sqlite3_bind_int64(statement, place, *integer);
  if (const auto* number = std::get_if<double>(&cell)) return sqlite3_bind_double(statement, place, *number);
  if (const auto* text = std::get_if<std::string>(&cell))
    return sqlite3_bind_text(statement, place, printable(*text, true).c_str(), -1, SQLITE_TRANSIENT);
  return sqlite3_bind_null(statement, place);
}

analyze::Cell cell_at(sqlite3_stmt* statement, int column) {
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
analyze::Unit unit_of(const analyze::Table& table, size_t column) {
  const std::string& name = table.columns[column].key;
  const auto holds = [&]<class T>(const T& /*type*/) {
    return std::ranges::any_of(table.rows, [&](const auto& row) { return std::holds_alternative<T>(row[column]); });
  };
  if (holds(std::string())) return analyze::Unit::kText;
  if (name.ends_with("_ns")) return analyze::Unit::kTime;
  if (name.ends_with("bytes")) return analyze::Unit::kBytes;
  return holds(0.0) ? analyze::Unit::kThreeDecimals : analyze::Unit::kCount;
}

int allow_reading(void* /*data*/, int action, const char* detail, const char* value, const char* /*c*/,
                  const char* /*d*/) {
  const bool describes = action == SQLITE_PRAGMA && (std::string_view(detail).starts_with("table_") ||
                                                     (std::string_view(detail) == "user_version" && !value));
  return action == SQLITE_ATTACH || (action == SQLITE_PRAGMA && !describes) ? SQLITE_DENY : SQLITE_OK;
}

}  // namespace

Database::Database() : Database(":memory:", SQLITE_OPEN_READWRITE) {}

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

std::function<void(const std::vector<analyze::Cell>&)> Database::inserter(std::string_view table, size_t columns) {
  std::string places = "?";
  for (size_t i = 1; i < columns; ++i) places += ",?";
  const Statement statement = prepare(handle_.get(), fmt::format("INSERT INTO {} VALUES ({})", table, places).c_str());
  return [handle = handle_, statement](const std::vector<analyze::Cell>& row) {
    for (size_t i = 0; i < row.size(); ++i) check(handle.get(), bind(statement.get(), static_cast<int>(i + 1), row[i]));
    check(handle.get(), sqlite3_step(statement.get()));
    sqlite3_reset(statement.get());
  };
}

analyze::Table Database::query(const std::string& sql) {
  sqlite3* handle = handle_.get();
  sqlite3_set_authorizer(handle, allow_reading, nullptr);
  const char* rest = nullptr;
  const Statement statement = prepare(handle, sql.c_str(), &rest);
  if (!statement || prepare(handle, rest)) throw base::usage_error("give exactly one statement");
  if (!sqlite3_stmt_readonly(statement.get())) throw base::usage_error("a query may only read");

  analyze::Table table{"rows", "", {}, {}, {}};
  const int count = sqlite3_column_count(statement.get());
  for (int column = 0; column < count; ++column) {
    // In JSON, a second column of one name would replace the first.
    const std::string name = sqlite3_column_name(statement.get(), column);
    const bool repeats = std::ranges::count(table.columns, name, &analyze::Column::key) > 0;
    table.columns.push_back({repeats ? fmt::format("{}:{}", name, column + 1) : name, printable(name)});
  }
  int status = SQLITE_ROW;
  while ((status = sqlite3_step(statement.get())) == SQLITE_ROW) {
    std::vector<analyze::Cell>& row = table.rows.emplace_back();
    for (int column = 0; column < count; ++column) row.push_back(cell_at(statement.get(), column));
  }
  check(handle, status);
  for (size_t column = 0; column < table.columns.size(); ++column) table.columns[column].unit = unit_of(table, column);
  return table;
}

std::string Database::serialized() {
  sqlite3_int64 size = 0;
  const std::unique_ptr<unsigned char, void (*)(void*)> bytes(sqlite3_serialize(handle_.get(), "main", &size, 0),
                                                              sqlite3_free);
  if (!bytes) throw std::bad_alloc();
  return {reinterpret_cast<const char*>(bytes.get()), static_cast<size_t>(size)};
}

void to_sqlite(const analyze::Profile& profile, Output& output) { output.text = Database::of(profile).serialized(); }

}  // namespace opscope::write
