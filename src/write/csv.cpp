// Tables as RFC 4180 CSV, in the JSON's units and under its keys.
#include <fmt/format.h>

#include <algorithm>

#include "write/cells.h"
#include "write/writers.h"

namespace opscope::write {
namespace {

std::string quote(std::string_view raw) {
  std::string text = printable(raw, true);
  // A spreadsheet would run these as formulas.
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(0, "'");
  if (text.find_first_of(",;\"\n\r") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string field(const table::Cell& cell) {
  if (const auto* text = std::get_if<std::string>(&cell)) return quote(*text);
  if (const auto* integer = std::get_if<int64_t>(&cell)) return std::to_string(*integer);
  if (const auto* number = std::get_if<double>(&cell)) return fmt::format("{}", *number);
  return "";
}

}  // namespace

std::string to_csv(const table::Report& report, const Style& /*style*/) {
  std::string csv;
  for (const table::Table& table : report.tables) {
    if (report.main_table.empty() ? table.data_only || table.rows.empty() : table.key != report.main_table) continue;
    if (!csv.empty()) csv += "\n";
    for (size_t i = 0; i < table.columns.size(); ++i) csv += (i ? "," : "") + table.columns[i].key;
    csv += "\n";
    for (const auto& row : table.rows) {
      for (size_t i = 0; i < row.size(); ++i) csv += (i ? "," : "") + field(row[i]);
      csv += "\n";
    }
  }
  return csv;
}

// Its first columns are those that tools for tensor-profiler's file of the same name expect.
std::string to_roofline_csv(const table::Report& report) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 16> kColumns = {{
      {"kernel", "name"},
      {"dtype", "type"},
      {"operation_class", ""},
      {"count", "calls"},
      {"time_ns", "total_ns"},
      {"bytes", "bytes"},
      {"ops", "flops"},
      {"operational_intensity", "intensity"},
      {"gops_per_second", "gflops_per_second"},
      {"gb_per_second", "gb_per_second"},
      {"shape", "shape"},
      {"backend", "backend"},
      {"phase", "phase"},
      {"context", "context"},
      {"bound", "bound"},
      {"roof_share", "roof_share"},
  }};
  const table::Table& source = *report.find_table("roofline");
  table::Report renamed;
  table::Table& table = renamed.tables.emplace_back();
  renamed.main_table = table.key = source.key;
  table.rows.resize(source.rows.size());
  for (const auto& [key, source_key] : kColumns) {
    table.columns.push_back({std::string(key), ""});
    const auto column = static_cast<size_t>(std::ranges::find(source.columns, source_key, &table::Column::key) -
                                            source.columns.begin());
    for (size_t row = 0; row < source.rows.size(); ++row) {
      const bool is_float = source.get<std::string>(source.rows[row], "type").value_or("").find_first_of("fF") <= 1;
      table.rows[row].push_back(source_key.empty() ? table::Cell(is_float ? "float" : "integer")
                                                   : source.rows[row][column]);
    }
  }
  return to_csv(renamed, {});
}

}  // namespace opscope::write
