#include "read/api/event_csv.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "privacy/quoting.h"
#include "read/api/event_replay.h"
#include "read/logs/log_reader.h"

namespace opscope::read {
namespace {

// Its writer keeps no more.
constexpr size_t kWritersLimit = 65'536;

constexpr std::array<std::pair<std::string_view, uint64_t EventRow::*>, 9> kNumbers = {{
    {"timestamp_ns", &EventRow::time_ns},
    {"pid", &EventRow::pid},
    {"thread", &EventRow::thread},
    {"id", &EventRow::id},
    {"parent", &EventRow::parent},
    {"operation", &EventRow::operation},
    {"dtype", &EventRow::dtype},
    {"bytes", &EventRow::bytes},
    {"ops", &EventRow::ops},
}};

std::optional<CsvHeader> header_in(std::string_view line) {
  return CsvHeader::with(line, {"timestamp_ns", "thread", "type", "id", "operation"});
}

// A spreadsheet may have grouped its digits in threes, or added a zero or two as decimals.
std::optional<uint64_t> parse_unsigned(std::string text) {
  const size_t point = text.find_last_of(".,");
  if (point != std::string::npos && (text.substr(point + 1) == "0" || text.substr(point + 1) == "00"))
    text.resize(point);
  for (size_t end = text.size(); end > 4 && std::string_view(".,' ").find(text[end - 4]) != std::string_view::npos;
       end -= 4)
    text.erase(end - 4, 1);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

class RowParser {
 public:
  explicit RowParser(CsvHeader header) : header_(std::move(header)), type_(column("type")), name_(column("name")) {
    for (size_t i = 0; i < kNumbers.size(); ++i) numbers_[i] = column(kNumbers[i].first);
  }

  bool is_blank(std::string_view line) const {
    return std::ranges::all_of(line, [&](char c) { return c == header_.separator || c == '"' || is_space(c); });
  }

  std::optional<EventRow> parse(std::string_view line, int64_t line_number, model::Strings& strings) const {
    std::vector<std::string> fields = split_fields(line, header_.separator);
    const size_t count = header_.names.size();
    while (fields.size() > count && fields.back().empty()) fields.pop_back();
    // Trimming the line took the tab before an empty name.
    if (header_.separator == '\t' && fields.size() == name_) fields.emplace_back();
    // Nothing is quoted, so a name may have been split.
    for (size_t i = count; i < fields.size() && name_ + 1 == count; ++i) fields[name_] += header_.separator + fields[i];
    if (fields.size() <= std::max({type_, name_, std::ranges::max(numbers_)})) return std::nullopt;
    EventRow row;
    for (size_t i = 0; i < kNumbers.size(); ++i) {
      const std::string& text = fields[numbers_[i]];
      const std::optional<uint64_t> value = parse_unsigned(text);
      if (!value && text.find_first_of("eE") != std::string::npos && parse_number(text)) {
        throw base::broken_input(
            fmt::format("line {}: a spreadsheet has rounded {} to {}; use the file that "
                        "tensor-profiler wrote",
                        line_number, kNumbers[i].first, text.substr(0, 40)));
      }
      if (!value) return std::nullopt;
      row.*kNumbers[i].second = *value;
    }
    fields[type_] = base::upper_case(fields[type_]);
    row.type = strings.intern(fields[type_]);
    row.name = strings.intern(fields[name_]);
    return row;
  }

 private:
  size_t column(std::string_view name) const {
    const size_t index = header_.index_of(name);
    if (index == header_.names.size())
      throw base::broken_input(fmt::format("the event file's header has no column '{}'", name));
    return index;
  }

  CsvHeader header_;
  size_t type_;
  size_t name_;
  std::array<size_t, kNumbers.size()> numbers_{};
};

}  // namespace

std::optional<size_t> event_csv_start(std::string_view head) {
  constexpr int kMostLinesAbove = 100;
  for (int line = 0; line < kMostLinesAbove && !head.empty(); ++line) {
    const size_t end = std::min(head.find_first_of("\r\n"), head.size() - 1) + 1;
    // From the top, so that lines keep their numbers.
    if (header_in(trim(head.substr(0, end)))) return 0;
    head.remove_prefix(end);
  }
  return std::nullopt;
}

model::Trace read_event_csv(Input& input) {
  model::Trace trace;
  model::Run& run = trace.run;
  run.source = "tensor-profiler";
  run.command = {"tensor-profiler events"};
  std::optional<RowParser> parser;
  std::vector<EventRow> rows;
  std::string first_rejected;
  int64_t line_number = 0;
  bool ends_its_line = true;
  for (std::string_view raw; !(raw = input.read_line()).empty();) {
    ++line_number;
    ends_its_line = is_space(raw.back());
    const std::string_view line = trim(raw);
    if (parser && parser->is_blank(line)) continue;
    if (const auto row = parser ? parser->parse(line, line_number, trace.strings) : std::nullopt) {
      rows.push_back(*row);
    } else if (auto header = header_in(line)) {
      parser.emplace(std::move(*header));
    } else if (parser && !ends_its_line && !rows.empty()) {
      run.why_incomplete = "the file is cut short in the middle of a line";
    } else if (parser) {
      run.count_lost("unparsed_lines", 1);
      if (first_rejected.empty())
        first_rejected = fmt::format("line {}, `{}`", line_number, privacy::quotable(line, 100));
    }
  }
  if (rows.empty()) {
    throw base::broken_input(first_rejected.empty()
                                 ? "the event file has a header and no rows; the program recorded nothing"
                                 : "no row of the event file parses, such as " + first_rejected);
  }
  if (!first_rejected.empty())
    run.add_note("unparsed", "The first line that does not parse is " + first_rejected + ".");
  if (rows.size() == kWritersLimit) run.why_incomplete = "tensor-profiler stopped at its limit of 65,536 events";
  replay_events(std::move(rows), trace);
  // A row that is cut within its name still parses, but ends nothing.
  if (!ends_its_line && trace.events.misuse.contains("ends_without_a_begin"))
    run.why_incomplete = "the file is cut short in the middle of a line";
  trace.events.has_gaps |= !run.lost.empty();
  trace.built_graph.fusions_are_inferred = true;
  // Its sizes are those of LLVM modules. It may show one compilation as two stages, which then outnumber the misses.
  trace.jit.product = "bitcode";
  if (std::ranges::count(trace.scopes, model::ScopeKind::kJitCompile, &model::Scope::kind) == 2 * trace.jit.misses)
    trace.jit.scopes_per_compilation = 2;
  return trace;
}

}  // namespace opscope::read
