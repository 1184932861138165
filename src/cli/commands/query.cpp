#include "cli/options/reporting.h"
#include "cli/output/terminal.h"

namespace opscope::cli {
namespace {

struct QueryFlags {
  std::string path;
  std::string sql;
  std::string format = "text";
  ReadingFlags reading;
};

int query(const QueryFlags& flags) {
  library::Answer answer = library::query(flags.path, flags.reading.parse(), flags.sql);
  for (const table::Note& note : answer.notes) tell(note.text);
  table::Report report;
  report.tables.push_back(std::move(answer.rows));
  report.main_table = report.tables[0].key;
  // A narrow terminal would drop some of the columns that were asked for.
  write::Style style = style_for(stdout);
  constexpr size_t kAnyWidth = 100'000;
  style.width = kAnyWidth;
  std::string text = flags.format == "text" ? write::to_text(report, style) : render(report, flags.format, stdout);
  print(stdout, text.erase(0, text.find_first_not_of(flags.format == "md" ? "\n# " : "\n")));
  return kSuccess;
}

}  // namespace

Command query_command() {
  static QueryFlags flags;
  Command command{
      "query",
      "Ask a run a question in SQL",
      "FILE SQL [OPTIONS]",
      {{"FILE",
        "",
        "Any file that `report` reads, or a database that `export --to sqlite` wrote",
        &flags.path,
        {},
        true},
       {"SQL",
        "",
        "One statement, over ops, kernels, copies, steps, spans, phases, stages, buffers and more",
        &flags.sql,
        {},
        true},
       format_option(flags.format)},
      {{"opscope query run.opscope 'SELECT layer, sum(total_ns) AS time_ns FROM ops GROUP BY 1'", "Time by layer"},
       {"opscope query run.opscope 'SELECT sql FROM sqlite_schema'", "The tables and their columns"}},
      [] { return query(flags); }};
  std::ranges::move(flags.reading.time_options(ReadingFlags::ToMeans::kSomethingElse),
                    std::back_inserter(command.options));
  return command;
}

}  // namespace opscope::cli
