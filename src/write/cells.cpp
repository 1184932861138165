#include "write/cells.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyze/units.h"

namespace opscope::write {
namespace {

using analyze::Unit;

// The length of the well-formed UTF-8 character at the start of `text`, or 0.
size_t character_length(std::string_view text) {
  const auto byte = [&](size_t i) { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0U; };
  const unsigned first = byte(0);
  if (first < 0x80) return 1;
  const size_t length = first >= 0xF5 ? 0 : first >= 0xF0 ? 4 : first >= 0xE0 ? 3 : first >= 0xC2 ? 2 : 0;
  // These limits rule out overlong forms, surrogates and code points past U+10FFFF.
  const unsigned lowest = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
  const unsigned highest = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
  if (byte(1) < lowest || byte(1) > highest) return 0;
  for (size_t i = 2; i < length; ++i) {
    if ((byte(i) & 0xC0) != 0x80) return 0;
  }
  return length;
}

bool is_control(std::string_view character) {
  const auto first = static_cast<unsigned char>(character[0]);
  return first < 0x20 || first == 0x7F || (first == 0xC2 && static_cast<unsigned char>(character[1]) < 0xA0);
}

}  // namespace

std::string display(const analyze::Cell& cell, Unit unit) {
  if (std::holds_alternative<std::monostate>(cell)) return "";
  if (const auto* text = std::get_if<std::string>(&cell)) return printable(*text);
  const auto* integer = std::get_if<int64_t>(&cell);
  const double value = integer ? static_cast<double>(*integer) : std::get<double>(cell);
  const std::string sign = value > 0 ? "+" : "";
  switch (unit) {
    case Unit::kText: return fmt::format("{:.0f}", value);
    case Unit::kCount: return analyze::format_count(value);
    case Unit::kTime: return analyze::format_time(value);
    case Unit::kTimeChange: return sign + analyze::format_time(value);
    case Unit::kBytes: return analyze::format_bytes(value);
    case Unit::kFlops: return analyze::format_flops(value);
    case Unit::kShare:
    case Unit::kShareBar: return analyze::format_share(value);
    case Unit::kChange: return sign + analyze::format_share(value);
    case Unit::kNumber: return analyze::format_number(value);
    case Unit::kValue:
      return std::abs(value) >= 1e3 && std::abs(value) < 1e7 ? analyze::format_count(value)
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
    const size_t length = character_length(text);
    const bool keep = length > 0 && (!is_control(text) || (keep_controls && text[0] != '\0' && text[0] != '\x1B'));
    safe += keep ? std::string(text.substr(0, length)) : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(keep ? length : 1);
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

std::vector<size_t> visible_columns(const analyze::Table& table) {
  std::vector<size_t> visible;
  for (size_t column = 0; column < table.columns.size(); ++column) {
    const auto is_known = [&](const auto& row) { return !std::holds_alternative<std::monostate>(row[column]); };
    if (table.columns[column].drop_order != analyze::Column::kDataOnly && std::ranges::any_of(table.rows, is_known))
      visible.push_back(column);
  }
  return visible;
}

std::string omitted_rows(const analyze::Table& table) {
  if (table.rows.size() <= table.rows_on_screen) return "";
  return fmt::format("… and {} more; --top 0 shows all", table.rows.size() - table.rows_on_screen);
}

}  // namespace opscope::write
