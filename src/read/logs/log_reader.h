// Readers of text that comes a line at a time. Each sees every line, because one log may hold several kinds.
#pragma once

#include <memory>

#include "read/importer.h"
#include "read/input/cursor.h"
#include "read/input/input.h"

namespace opscope::read {

class LogReader {
 public:
  explicit LogReader(Importer& importer) : importer_(importer) {}
  virtual ~LogReader() = default;
  LogReader(const LogReader&) = delete;
  LogReader& operator=(const LogReader&) = delete;

  // The line is clean, and may be empty. A reader ignores the lines that are not its own. For one that is, such as
  // `[wren] op=ADD us=3`, it calls the importer's `add_format("wren")` and then
  // `add_single_run(importer_.group_of({{"ADD"}}), 3000)`, or `reject(line)` if the line does not parse.
  virtual void take(std::string_view line) = 0;
  virtual void finish() {}

 protected:
  Importer& importer_;
};

using MakeLogReader = std::unique_ptr<LogReader> (*)(Importer&);

#define LOG_READER(make) std::unique_ptr<LogReader> make(Importer& importer);
#include "read/logs/log_list.inc"
#undef LOG_READER

// Feeds clean text to all the readers above, or to some. Finds no format if none of them knows it.
void read_log(Input& input, Importer& importer);
void read_log_with(Input& input, Importer& importer, std::span<const MakeLogReader> makers);

// A header of comma-, semicolon- or tab-separated values.
struct CsvHeader {
  char separator = ',';
  std::vector<std::string> names;  // in lower case, with underscores for spaces

  // Nothing unless it has all of these columns.
  static std::optional<CsvHeader> with(std::string_view line, std::initializer_list<std::string_view> columns);
  // Past the end if there is none.
  size_t index_of(std::string_view name) const;
};

// Up to four extents with any one separator between them, such as `4096x2x1x1`. The rest are 1.
std::optional<Shape> parse_shape(std::string_view text, std::string_view separator);

}  // namespace opscope::read
