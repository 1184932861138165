#include <filesystem>

#include "analyze/summary.h"
#include "base/error.h"
#include "base/whole_file.h"
#include "cli/reporting.h"
#include "cli/terminal.h"
#include "write/export/database.h"

namespace opscope::cli {
namespace {

struct QueryFlags {
  std::string path;
  std::string sql;
  std::string format = "text";
};

bool is_database(const std::string& path) {
  return std::filesystem::is_regular_file(path) &&
         base::read_start_of_file(path, write::kDatabaseMagic.size()) == write::kDatabaseMagic;
}

write::Database load(const std::string& path) {
  if (is_database(path)) return write::Database::open_read_only(path);
  const analyze::DiffInput input = read_with_timeline(path);
  for (const model::Note& note : analyze::notes_on(input.trace)) {
    if (note.id == "incomplete" || note.id == "lost") tell(note.text);
  }
  return write::Database::of({input.trace, input.timeline, {}});
}

int query(const QueryFlags& flags) {
  write::Database database = load(flags.path);
  analyze::Report report;
  try {
    report.tables = {database.query(flags.sql)};
  } catch (const std::runtime_error& error) {
    throw base::usage_error(std::string(error.what()) + "; `SELECT sql FROM sqlite_schema` shows the tables");
  }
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
  return {"query",
          "Ask a run a question in SQL",
          "FILE SQL",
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
}

}  // namespace opscope::cli
