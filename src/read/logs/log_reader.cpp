#include "read/logs/log_reader.h"

#include <algorithm>

#include "read/input/limits.h"

namespace opscope::read {
namespace {

constexpr std::array kReaders = {
#define LOG_READER(make) make,
#include "read/logs/log_list.inc"
#undef LOG_READER
};

}  // namespace

void read_log(Input& input, Importer& importer) { read_log_with(input, importer, kReaders); }

void read_log_with(Input& input, Importer& importer, std::span<const MakeLogReader> makers) {
  std::vector<std::unique_ptr<LogReader>> readers;
  for (const MakeLogReader make : makers) readers.push_back(make(importer));
  size_t bytes = 0;
  importer.line_number = 1;
  for (std::string_view line; !(line = input.read_line()).empty(); importer.line_number += line.back() == '\n') {
    importer.in_last_line = !is_space(line.back());
    for (LineOrigins* origins = input.line_origins.get();
         origins && !origins->empty() && origins->front().first <= bytes; origins->pop_front())
      importer.line_origin = origins->front().second;
    for (const auto& reader : readers) reader->take(trim(line));
    bytes += line.size();
    if (bytes > limit::kLogPreambleBytes && importer.formats().empty() && !importer.has_data()) return;
  }
  importer.in_last_line = false;
  for (const auto& reader : readers) reader->finish();
  // A program may print no timings and still admit to a fallback.
  if (importer.formats().empty() && !importer.trace.run.caveats_of(model::Caveat::Kind::kWarning).empty())
    importer.add_format("log");
}

std::optional<CsvHeader> CsvHeader::with(std::string_view line, std::initializer_list<std::string_view> columns) {
  constexpr size_t kLongestHeader = 4096;
  // Nearly every line fails this quick test, for the first word of the first column.
  const std::string_view first = *columns.begin();
  if (line.size() > kLongestHeader || !contains(lower_case(line), first.substr(0, first.find('_'))))
    return std::nullopt;
  for (const char separator : {',', ';', '\t', '|'}) {
    CsvHeader header{separator, split_fields(lower_case(line), separator)};
    for (std::string& name : header.names) std::ranges::replace(name, ' ', '_');
    if (std::ranges::all_of(columns, [&](auto name) { return header.index_of(name) < header.names.size(); }))
      return header;
  }
  return std::nullopt;
}

size_t CsvHeader::index_of(std::string_view name) const {
  return static_cast<size_t>(std::ranges::find(names, name) - names.begin());
}

std::optional<Shape> parse_shape(std::string_view text, std::string_view separator) {
  Shape shape = {1, 1, 1, 1};
  Cursor cursor(text);
  for (int64_t& extent : shape) {
    const std::optional<int64_t> value = cursor.integer();
    if (!value) break;
    extent = *value;
    if (cursor.at_end()) return shape;
    if (!cursor.skip(separator)) break;
  }
  return std::nullopt;
}

}  // namespace opscope::read
