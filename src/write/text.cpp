// The report for a terminal.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "write/cells.h"
#include "write/text_layout.h"
#include "write/writers.h"

namespace opscope::write {
namespace {

using table::Unit;

constexpr size_t kIndent = 2;
constexpr size_t kGap = 2;
constexpr size_t kBarWidth = 10;
constexpr size_t kNarrowestText = 12;
// Other columns give way before a name is cut below this.
constexpr size_t kComfortableText = 30;
constexpr size_t kWidestProse = 110;

constexpr std::string_view kBold = "1";
constexpr std::string_view kDim = "2";
constexpr std::string_view kYellow = "33";
constexpr std::string_view kCyan = "36";

struct LaidOutColumn {
  const table::Column* column;
  size_t index;
  std::vector<std::string> texts;  // the header first
  size_t width = 0;
  size_t bar_width = 0;
  std::string over_bar = {};  // the rest of a header such as `share of 961 ms`

  bool is_text() const { return column->unit == Unit::kText; }
  size_t full_width() const { return kGap + width + (bar_width ? 1 + bar_width : 0); }
};

size_t total_width(const std::vector<LaidOutColumn>& columns, size_t widest_text) {
  size_t width = kIndent;
  for (const LaidOutColumn& c : columns)
    width += c.full_width() - (c.is_text() ? c.width - std::min(c.width, widest_text) : 0);
  return width - kGap;
}

void fit(std::vector<LaidOutColumn>& columns, size_t width) {
  if (width < 100) {
    for (LaidOutColumn& column : columns)
      column.bar_width = std::max(column.bar_width * 3 / 5, width_of(column.over_bar));
  }
  const size_t comfortable = std::max(kComfortableText * std::min<size_t>(width, 100) / 100, width * 2 / 5 - 10);
  while (total_width(columns, comfortable) > width) {
    const auto dispensable =
        std::ranges::max_element(columns, {}, [](const LaidOutColumn& c) { return c.column->drop_order; });
    if (dispensable->column->drop_order == table::Column::kAlways) break;
    columns.erase(dispensable);
  }
  if (total_width(columns, kNarrowestText) > width) {
    for (LaidOutColumn& column : columns) column.bar_width = 0;
  }
  size_t widest_text = width;
  while (widest_text > kNarrowestText && total_width(columns, widest_text) > width) --widest_text;
  for (LaidOutColumn& column : columns)
    column.width = column.is_text() ? std::min(column.width, widest_text) : column.width;
  while (columns.size() > 2 && total_width(columns, width) > width) columns.pop_back();
}

std::vector<std::string> dropped_headers(const table::Table& table, const std::vector<LaidOutColumn>& kept) {
  std::vector<std::string> headers;
  for (const size_t index : visible_columns(table)) {
    if (std::ranges::count(kept, index, &LaidOutColumn::index) == 0) headers.push_back(table.columns[index].header);
  }
  return headers;
}

class Screen {
 public:
  explicit Screen(const Style& style) : style_(style) {}

  void add_heading(const std::vector<std::string>& lines) {
    for (size_t i = 0; i < lines.size(); ++i) {
      if (i == 0) line(paint(shorten(printable(lines[0]), style_.width), kBold));
      if (i > 0) prose("", lines[i], "");
    }
  }

  void add_notes(const std::vector<table::Note>& notes) {
    if (!notes.empty()) line("");
    for (const table::Note& note : notes) prose("! ", note.text, kYellow);
  }

  void add_findings(const std::string& heading, const std::vector<table::Finding>& findings) {
    if (findings.empty()) return;
    title(heading);
    for (size_t i = 0; i < findings.size(); ++i) {
      prose(fmt::format("  {}. ", i + 1), findings[i].text, "");
      if (!findings[i].advice.empty()) prose("     → ", findings[i].advice, kCyan);
      if (!findings[i].paste.empty()) line("       " + printable(findings[i].paste));
    }
  }

  void add_table(const table::Table& table) {
    title(table.title);
    const size_t rows = std::min(table.rows.size(), table.rows_on_screen);
    std::vector<LaidOutColumn> columns;
    for (const size_t index : visible_columns(table)) {
      const table::Column& column = table.columns[index];
      LaidOutColumn& laid = columns.emplace_back(LaidOutColumn{&column, index, {column.header}});
      for (size_t row = 0; row < rows; ++row) {
        const std::string text = display(table.rows[row][index], column.unit);
        laid.texts.push_back(text.empty() && !laid.is_text() ? "-" : text);
      }
      if (column.unit == Unit::kShareBar && column.header.starts_with("share "))
        std::tie(laid.texts[0], laid.over_bar) = std::pair(std::string("share"), column.header.substr(sizeof "share"));
      for (const std::string& text : laid.texts) laid.width = std::max(laid.width, width_of(text));
      laid.bar_width = column.unit == Unit::kShareBar ? std::max(kBarWidth, width_of(laid.over_bar)) : 0;
    }
    std::vector<std::string> dropped;
    if (!columns.empty()) {
      fit(columns, style_.width);
      if (table.names_dropped_columns) dropped = dropped_headers(table, columns);
      for (size_t row = 0; row <= rows; ++row) add_row(table, columns, row);
    }
    if (const std::string omitted = omitted_rows(table); !omitted.empty()) prose("  ", omitted, kDim);
    if (!dropped.empty())
      prose("  ", fmt::format("A wider terminal or --format md also shows: {}.", fmt::join(dropped, ", ")), kDim);
    // Where a table has rows but shows no column, its notes say the same in sentences.
    const bool is_list = columns.empty() && !table.rows.empty();
    for (const std::string& note : table.notes) prose(is_list ? "  - " : "  ", note, is_list ? "" : kDim);
  }

  std::string finish() const { return style_.unicode ? text_ : to_ascii(text_); }

 private:
  std::string paint(const std::string& text, std::string_view code) const {
    return style_.colour && !code.empty() && !text.empty() ? fmt::format("\x1B[{}m{}\x1B[0m", code, text) : text;
  }
  void line(const std::string& text) { text_ += text + "\n"; }
  void title(const std::string& text) {
    line("");
    prose("", text, kBold);
  }
  void prose(std::string lead, const std::string& text, std::string_view code) {
    for (const std::string& part : wrap(printable(text), std::min(style_.width, kWidestProse) - width_of(lead))) {
      line(paint(lead + part, code));
      lead = std::string(width_of(lead), ' ');
    }
  }

  std::string bar(const table::Cell& cell, size_t width) const {
    constexpr std::array kEighths = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    const double* share = std::get_if<double>(&cell);
    const auto eighths =
        static_cast<size_t>(std::lround(std::clamp(share ? *share : 0, 0.0, 1.0) * 8 * static_cast<double>(width)));
    std::string blocks;
    for (size_t i = 0; i < eighths / 8; ++i) blocks += "█";
    if (style_.unicode) blocks += kEighths[eighths % 8];
    return paint(blocks, kCyan) + std::string(width - width_of(blocks), ' ');
  }

  // Row 0 is the header.
  void add_row(const table::Table& table, const std::vector<LaidOutColumn>& columns, size_t row) {
    std::string text;
    for (const LaidOutColumn& column : columns) {
      const std::string cell = shorten(column.texts[row], column.width);
      const std::string padding(column.width - width_of(cell), ' ');
      text += std::string(text.empty() ? kIndent : kGap, ' ') + (column.is_text() ? cell + padding : padding + cell);
      if (column.bar_width == 0) continue;
      text += " " + (row == 0 ? column.over_bar + std::string(column.bar_width - width_of(column.over_bar), ' ')
                              : bar(table.rows[row - 1][column.index], column.bar_width));
    }
    text.erase(text.find_last_not_of(' ') + 1);
    line(row == 0 ? paint(text, kDim) : text);
  }

  Style style_;
  std::string text_;
};

}  // namespace

std::string to_text(const table::Report& report, const Style& style) {
  Screen screen(style);
  screen.add_heading(report.heading);
  screen.add_notes(report.notes);
  screen.add_findings(report.findings_title, report.findings);
  for (const table::Table& table : report.tables) {
    if (!table.data_only && (!table.rows.empty() || table.explains_absence)) screen.add_table(table);
  }
  return screen.finish();
}

}  // namespace opscope::write
