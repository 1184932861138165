// Tables as RFC 4180 CSV, in the JSON's units and under its keys.
#include <fmt/core.h>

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

std::string field(const analyze::Cell& cell) {
  if (const auto* text = std::get_if<std::string>(&cell)) return quote(*text);
  if (const auto* integer = std::get_if<int64_t>(&cell)) return std::to_string(*integer);
  if (const auto* number = std::get_if<double>(&cell)) return fmt::format("{:.6g}", *number);
  return "";
}

}  // namespace

std::string to_csv(const analyze::Report& report, const Style& /*style*/) {
  std::string csv;
  for (const analyze::Table& table : report.tables) {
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

}  // namespace opscope::write
