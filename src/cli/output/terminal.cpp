#include "cli/output/terminal.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "analyze/pieces/filter.h"
#include "base/error.h"
#include "os/process.h"
#include "write/cells.h"

namespace opscope::cli {
namespace {

constexpr size_t kNarrowest = 40;
constexpr size_t kWidest = 1000;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

// With no locale at all, as in most containers, the terminal is nearly always UTF-8.
bool locale_is_utf8() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    if (!variable(name).empty()) return analyze::matches_pattern(variable(name), "*utf*8*");
  }
  return true;
}

}  // namespace

bool is_capable_terminal(std::FILE* stream) { return os::is_terminal(stream) && variable("TERM") != "dumb"; }

write::Style style_for(std::FILE* stream) {
  write::Style style;
  if (const size_t columns = os::terminal_columns(stream); columns > 0) style.width = columns;
  if (const size_t columns = std::strtoul(std::string(variable("COLUMNS")).c_str(), nullptr, 10); columns > 0)
    style.width = columns;
  style.width = std::clamp(style.width, kNarrowest, kWidest);
  style.colour = variable("NO_COLOR").empty() && is_capable_terminal(stream);
  style.unicode = locale_is_utf8();
  return style;
}

void print(std::FILE* stream, std::string_view text) {
  if (const int error = os::write_to_stream(stream, text))
    throw base::system_failure(fmt::format("cannot write the output: {}", std::strerror(error)));
}

void tell(std::string_view message) {
  os::write_to_stream(stderr, "opscope: " + write::printable(message, true) + "\n");
}

ProgressLine::~ProgressLine() {
  if (shown_) os::write_to_stream(stderr, "\r\x1B[K");
}

void ProgressLine::show(std::string_view activity, double fraction) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_ || !is_capable_terminal(stderr)) return;
  next_ = now + std::chrono::milliseconds(100);
  shown_ = true;
  os::write_to_stream(stderr, fmt::format("\r\x1B[K{} {:3.0f}%", activity, 100 * fraction));
}

}  // namespace opscope::cli
