// Cells and names as text that is safe to show.
#pragma once

#include <string_view>

#include "table/table.h"

namespace opscope::write {

// With its unit. Empty if unknown.
std::string display(const table::Cell& cell, table::Unit unit);

// Bytes that are not UTF-8 become `\xNN`, and so do control characters unless `keep_controls`.
std::string printable(std::string_view text, bool keep_controls = false);

// Printable text as the content of an XML element.
std::string xml_text(std::string_view text);

// The columns worth showing to people: those that are not data only and hold something.
std::vector<size_t> visible_columns(const table::Table& table);

// `… 12 more rows`, or empty if all are on screen.
std::string omitted_rows(const table::Table& table);

}  // namespace opscope::write
