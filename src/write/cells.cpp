#include "write/cells.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/unicode/characters.h"
#include "table/units.h"

namespace opscope::write {
namespace {

using table::Unit;

}  // namespace

std::string display(const table::Cell& cell, Unit unit) {
  if (std::holds_alternative<std::monostate>(cell)) return "";
  if (const auto* text = std::get_if<std::string>(&cell)) return printable(*text);
  const auto* integer = std::get_if<int64_t>(&cell);
  const double value = integer ? static_cast<double>(*integer) : std::get<double>(cell);
  const std::string sign = value > 0 ? "+" : "";
  switch (unit) {
    case Unit::kText: return fmt::format("{:.0f}", value);
    case Unit::kCount: return table::format_count(value);
    case Unit::kTime: return table::format_time(value);
    case Unit::kTimeChange: return sign + table::format_time(value);
    case Unit::kBytes: return table::format_bytes(value);
    case Unit::kFlops: return table::format_flops(value);
    case Unit::kShare:
    case Unit::kShareBar: return table::format_share(value);
    case Unit::kChange: return sign + table::format_share(value);
    case Unit::kNumber: return table::format_number(value);
    case Unit::kValue:
      return std::abs(value) >= 1e3 && std::abs(value) < 1e7 ? table::format_count(value)
                                                             : fmt::format("{:.4g}", value);
    case Unit::kMilliseconds: return fmt::format("{:.3f}", value / 1e6);
    case Unit::kMicroseconds: return fmt::format("{:.3f}", value / 1e3);
    case Unit::kThreeDecimals: return fmt::format("{:.3f}", value);
    case Unit::kFourDecimals: return fmt::format("{:.4f}", value);
  }
  return "";
}

std::string printable(std::string_view text, bool keep_controls) {
  std::string safe;
  while (!text.empty()) {
    const base::Character character = base::first_character(text);
    const bool keep =
        character.is_valid && (!character.is_control || (keep_controls && text[0] != '\0' && text[0] != '\x1B'));
    safe += keep ? std::string(character.bytes) : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(keep ? character.bytes.size() : 1);
  }
  return safe;
}

std::string xml_text(std::string_view text) {
  std::string safe;
  for (const char c : text) safe += c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : std::string(1, c);
  // Valid in UTF-8, but not in XML.
  for (const std::string_view banned : {"\uFFFE", "\uFFFF"}) {
    for (size_t at = 0; (at = safe.find(banned, at)) != std::string::npos;) safe.replace(at, banned.size(), "\uFFFD");
  }
  return safe;
}

std::vector<size_t> visible_columns(const table::Table& table) {
  std::vector<size_t> visible;
  for (size_t column = 0; column < table.columns.size(); ++column) {
    const auto is_known = [&](const auto& row) { return !std::holds_alternative<std::monostate>(row[column]); };
    if (table.columns[column].drop_order != table::Column::kDataOnly && std::ranges::any_of(table.rows, is_known))
      visible.push_back(column);
  }
  return visible;
}

std::string omitted_rows(const table::Table& table) {
  if (table.rows.size() <= table.rows_on_screen) return "";
  return fmt::format("… and {} more; --top 0 shows all", table.rows.size() - table.rows_on_screen);
}

}  // namespace opscope::write
