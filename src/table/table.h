// What analyses produce and writers render.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace opscope::table {

// Times are in nanoseconds, shares and changes are fractions, and rates are per second.
enum class Unit : uint8_t {
  kText,
  kCount,
  kTime,
  kTimeChange,
  kBytes,
  kFlops,
  kShare,
  kShareBar,
  kChange,
  kNumber,
  kValue,  // of any size, to four figures
  // With a fixed unit, which the header names, and a fixed number of decimals.
  kMilliseconds,
  kMicroseconds,
  kThreeDecimals,
  kFourDecimals,
};

// Unknown is the first alternative.
using Cell = std::variant<std::monostate, int64_t, double, std::string>;

struct Column {
  static constexpr int kAlways = 0;
  static constexpr int kDataOnly = 100;

  std::string key;     // in JSON and CSV
  std::string header;  // for people
  Unit unit = Unit::kText;
  int drop_order = kAlways;  // on a narrow screen, the highest goes first
};

struct Table {
  std::string key;
  std::string title;
  std::vector<Column> columns;
  std::vector<std::vector<Cell>> rows;
  std::vector<std::string> notes;
  size_t rows_on_screen = SIZE_MAX;    // unless the user asks for a number
  bool data_only = false;              // left out of the forms that people read
  bool explains_absence = false;       // its notes are worth showing even if it has no rows
  bool names_dropped_columns = false;  // on a narrow screen, since they are what it is read for

  // The row's cell in the column with this key, if it is of that type.
  template <class T>
  std::optional<T> get(const std::vector<Cell>& row, std::string_view column_key) const {
    for (size_t i = 0; i < columns.size(); ++i) {
      if (const T* value = std::get_if<T>(&row[i]); value && columns[i].key == column_key) return *value;
    }
    return std::nullopt;
  }
};

struct Finding {
  std::string id;
  std::string text;  // what was seen, with the evidence
  std::string advice;
  int64_t cost_ns = 0;  // the time at stake
  // Where its evidence lies, if it is about one stage of the profile, or one layer.
  std::optional<uint32_t> stage = {};
  std::optional<std::string> layer = {};
  std::string paste = {};      // for a shell, and so never wrapped or cut
  bool sums_requests = false;  // its cost is that of all requests together, which may exceed the run's length

  std::string advice_with_paste() const { return paste.empty() ? advice : advice + " " + paste; }
};

// A whole number, such as a count or a time. Sampled figures are scaled, and so arrive as doubles.
inline Cell whole(double value) {
  return std::isfinite(value) && std::abs(value) < 9e18 ? Cell(static_cast<int64_t>(std::llround(value))) : Cell();
}
inline Cell whole(std::optional<double> value) { return value ? whole(*value) : Cell(); }
inline Cell whole(std::integral auto value) { return static_cast<int64_t>(value); }

template <std::integral Number>
Cell cell_of(std::optional<Number> value) {
  return value ? whole(*value) : Cell();
}
inline Cell cell_of(std::optional<double> value) { return value ? Cell(*value) : Cell(); }

inline Cell ratio(double numerator, double denominator) {
  return denominator > 0 && std::isfinite(numerator / denominator) ? Cell(numerator / denominator) : Cell();
}

using Cells = std::vector<Cell>;
using Columns = std::vector<Column>;

inline Cell text_or_unknown(std::string text) { return text.empty() ? Cell() : Cell(std::move(text)); }

}  // namespace opscope::table
