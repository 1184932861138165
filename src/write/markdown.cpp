// The report as GitHub's Markdown, for an issue or a pull request.
#include <fmt/format.h>

#include <algorithm>

#include "write/cells.h"
#include "write/writers.h"

namespace opscope::write {
namespace {

// An underscore within a word is no markup, and most names have one.
std::string escape(std::string_view raw) {
  const std::string text = printable(raw);
  const auto in_word = [&](size_t i) { return i < text.size() && std::isalnum(static_cast<unsigned char>(text[i])); };
  std::string safe;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool special = std::string_view("\\`*[]<>|&~#$!@").find(text[i]) != std::string_view::npos;
    if (special || (text[i] == '_' && !(in_word(i - 1) && in_word(i + 1)))) safe += '\\';
    safe += text[i];
  }
  return safe;
}

std::string table_of(const table::Table& table) {
  std::string text = fmt::format("\n### {}\n\n", escape(table.title));
  const std::vector<size_t> columns = visible_columns(table);
  const auto add_line = [&](const auto& cell_of) {
    for (const size_t column : columns) text += "| " + cell_of(column) + " ";
    text += columns.empty() ? "" : "|\n";
  };
  add_line([&](size_t i) { return escape(table.columns[i].header); });
  add_line([&](size_t i) { return std::string(table.columns[i].unit == table::Unit::kText ? "---" : "--:"); });
  for (size_t row = 0; row < std::min(table.rows.size(), table.rows_on_screen); ++row) {
    add_line([&](size_t i) { return escape(display(table.rows[row][i], table.columns[i].unit)); });
  }
  if (const std::string omitted = omitted_rows(table); !omitted.empty()) text += "\n" + omitted + "\n";
  for (const std::string& note : table.notes) text += "\n" + escape(note) + "\n";
  return text;
}

}  // namespace

std::string to_markdown(const table::Report& report, const Style& /*style*/) {
  std::string text;
  for (const std::string& line : report.heading) text += (text.empty() ? "## " : "\n") + escape(line) + "\n";
  for (const table::Note& note : report.notes) text += "\n> " + escape(note.text) + "\n";
  if (!report.findings.empty()) text += "\n### Findings\n\n";
  for (size_t i = 0; i < report.findings.size(); ++i) {
    const table::Finding& finding = report.findings[i];
    text += fmt::format("{}. {}{}\n", i + 1, escape(finding.text),
                        finding.advice.empty() ? "" : " **" + escape(finding.advice) + "**");
    if (!finding.paste.empty()) text += "\n        " + printable(finding.paste) + "\n\n";
  }
  for (const table::Table& table : report.tables) {
    if (!table.data_only && (!table.rows.empty() || table.explains_absence)) text += table_of(table);
  }
  return text;
}

}  // namespace opscope::write
