#include "read/input/cursor.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/text.h"
#include "read/input/limits.h"

namespace opscope::read {
namespace {

using base::trim_front;

// A mark that repeats, or that the other kind follows, separates thousands.
std::string plain_digits(std::string_view digits) {
  size_t point = digits.find_last_of(".,");
  if (point != std::string_view::npos && digits.find(digits[point]) != point) point = std::string_view::npos;
  std::string plain;
  for (size_t i = 0; i < digits.size(); ++i) {
    if (i == point || is_digit(digits[i])) plain += i == point ? '.' : digits[i];
  }
  return plain;
}

bool groups_are_thousands(std::string_view digits) {
  const size_t last = digits.find_last_of(".,");
  for (size_t mark = digits.find_first_of(".,"); mark < last && last != std::string_view::npos;) {
    const size_t next = digits.find_first_of(".,", mark + 1);
    if (next - mark != 4) return false;
    mark = next;
  }
  return true;
}

}  // namespace

std::vector<std::string> split_fields(std::string_view line, char separator) {
  std::vector<std::string> fields(1);
  bool quoted = false;
  for (size_t i = 0; i < line.size(); ++i) {
    std::string& field = fields.back();
    if (line[i] == '"' && quoted && line.substr(i + 1).starts_with('"')) {
      field += line[++i];
    } else if (line[i] == '"' && (quoted || field.empty())) {
      quoted = !quoted;
    } else if (line[i] == separator && !quoted) {
      fields.emplace_back();
    } else if (!field.empty() || !is_space(line[i])) {
      field += line[i];
    }
  }
  // A quote that never closes was cut off, and so was its field.
  if (quoted) fields.pop_back();
  for (std::string& field : fields) field.resize(trim(field).size());
  return fields;
}

bool Cursor::skip_adjacent(std::string_view pattern) {
  std::string_view text = rest_;
  for (const char wanted : pattern) {
    if (wanted == ' ') {
      text = trim_front(text);
    } else if (text.empty() || (wanted == '#' ? !is_digit(text[0]) : text[0] != wanted)) {
      return false;
    } else {
      text.remove_prefix(1);
      while (wanted == '#' && !text.empty() && is_digit(text[0])) text.remove_prefix(1);
    }
  }
  rest_ = text;
  return true;
}

bool Cursor::skip(std::string_view pattern) {
  Cursor after(trim_front(rest_));
  if (!after.skip_adjacent(pattern)) return false;
  *this = after;
  return true;
}

bool Cursor::seek(std::string_view text) {
  const size_t at = rest_.find(text);
  if (at == std::string_view::npos) return false;
  rest_.remove_prefix(at + text.size());
  return true;
}

std::string_view Cursor::word() {
  const std::string_view text = trim_front(rest_);
  const auto length = static_cast<size_t>(std::ranges::find_if(text, is_space) - text.begin());
  rest_ = text.substr(length);
  return text.substr(0, length);
}

std::optional<int64_t> Cursor::integer() {
  const std::string_view text = trim_front(rest_);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || text[0] == '-' || value > limit::kCount) return std::nullopt;
  rest_ = text.substr(static_cast<size_t>(end - text.data()));
  return value;
}

std::optional<double> Cursor::number() {
  const std::string_view text = trim_front(rest_);
  Cursor after(text);
  if (!after.skip_adjacent("#") && !after.skip_adjacent(".#")) return std::nullopt;
  while (after.skip_adjacent(".#") || after.skip_adjacent(",#")) {
  }
  const std::string_view digits = text.substr(0, text.size() - after.rest_.size());
  for (const std::string_view exponent : {"e+#", "e-#", "e#", "E+#", "E-#", "E#"}) {
    if (after.skip_adjacent(exponent)) break;
  }
  const std::string plain =
      plain_digits(digits).append(text.substr(digits.size(), text.size() - after.rest_.size() - digits.size()));
  double value = 0;
  if (!groups_are_thousands(digits) ||
      std::from_chars(plain.data(), plain.data() + plain.size(), value).ec != std::errc())
    return std::nullopt;
  *this = after;
  return value;
}

std::optional<int64_t> Cursor::time_ns(double unit_ns) { return to_ns(number(), unit_ns); }

std::optional<int64_t> Cursor::time_ns() {
  Cursor after = *this;
  const std::optional<double> units = after.number();
  const double unit_ns = after.skip("us") ? kNsPerUs : after.skip("ms") ? kNsPerMs : after.skip("s") ? kNsPerSecond : 0;
  const std::optional<int64_t> ns = unit_ns > 0 ? to_ns(units, unit_ns) : std::nullopt;
  if (ns) *this = after;
  return ns;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  Cursor cursor(text);
  const std::optional<int64_t> value = cursor.integer();
  return cursor.at_end() ? value : std::nullopt;
}

std::optional<double> parse_number(std::string_view text) {
  Cursor cursor(text);
  const std::optional<double> value = cursor.number();
  return cursor.at_end() ? value : std::nullopt;
}

std::optional<int64_t> to_ns(std::optional<double> units, double unit_ns) {
  if (!units || !(*units * unit_ns <= static_cast<double>(limit::kDurationNs))) return std::nullopt;
  return std::llround(*units * unit_ns);
}

}  // namespace opscope::read
