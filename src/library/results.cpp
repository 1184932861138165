#include "library/results.h"

#include <filesystem>

#include "analyze/diff/matching.h"
#include "analyze/notes.h"
#include "base/error.h"
#include "base/whole_file.h"
#include "write/sql/schema.h"

namespace opscope::library {
namespace {

bool is_database(const std::string& path) {
  return std::filesystem::is_regular_file(path) &&
         base::read_start_of_file(path, write::kDatabaseMagic.size()) == write::kDatabaseMagic;
}

template <class Ask>
auto with_hint_on_errors(Ask ask) try {
  return ask();
} catch (const base::Error& error) {
  if (error.kind() != base::ErrorKind::kUsage) throw;
  throw base::usage_error(std::string(error.what()) + "; `SELECT sql FROM sqlite_schema` shows the tables");
}

}  // namespace

Reported report(const FilteredRun& run, const analyze::ReportOptions& options) {
  Reported reported{sum_up(run, analyze::wanted_for(options)), {}};
  reported.report = analyze::make_report(reported.profile, options);
  return reported;
}

analyze::Diff diff(const analyze::DiffSide& a, const analyze::DiffSide& b, const analyze::DiffOptions& options) {
  check_phases(a.front().run, a.front().outline);
  return analyze::make_diffs(a, b, options).front();
}

write::Page page(const std::vector<std::vector<FilteredRun>>& sides, size_t max_spans) {
  write::Page made;
  for (const std::vector<FilteredRun>& side : sides)
    made.runs.push_back(
        analyze::make_view(side.front(), sum_up(side.front(), analyze::wanted_for_view()), max_spans / sides.size()));
  if (sides.size() == 1) return made;
  const analyze::DiffOptions options{{analyze::kDiffKeys.begin(), analyze::kDiffKeys.end()}};
  const auto inputs_of = [](const std::vector<FilteredRun>& side) {
    return analyze::DiffSide(side.begin(), side.end());
  };
  for (analyze::Diff& of_key : analyze::make_diffs(inputs_of(sides[0]), inputs_of(sides[1]), options))
    made.diffs.emplace_back(options.keys[made.diffs.size()], std::move(of_key.report));
  return made;
}

void export_as(const FilteredRun& run, const write::ExportFormat& format, write::Output& output) {
  const analyze::Profile profile = sum_up(run, format.wanted);
  if (const std::string& why = profile.catalog.run.why_incomplete; !why.empty())
    output.remarks.push_back("the export is incomplete: " + why);
  for (const model::Caveat& caveat : profile.catalog.run.caveats) {
    if (caveat.id == "trimmed") output.remarks.push_back(caveat.text);
  }
  format.write({run, profile}, output);
  output.flush();
}

Answer query(const std::string& path, const OpenOptions& options, const std::string& sql) {
  if (is_database(path)) {
    if (options.filter != analyze::Filter())
      throw base::usage_error(path + " is a database already, so choose a time with WHERE, or when you export it");
    return {with_hint_on_errors([&] { return write::Database::open_read_only(path).query(sql); }), {}};
  }
  const FilteredRun run = open(path, options);
  write::Database database = write::Database::create("");
  write::create_tables(database);
  const write::ChosenTables chosen(with_hint_on_errors([&] { return database.tables_read_by(sql); }));
  const analyze::Profile profile =
      sum_up(run, {.ops = chosen.need_ops(), .all_requests = chosen.has_any({"requests"})});
  write::fill_tables({run, profile}, chosen, database);
  Answer answer{with_hint_on_errors([&] { return database.query(sql); }), analyze::notes_on_run(profile)};
  std::erase_if(answer.notes, [](const table::Note& note) {
    return note.id != "incomplete" && note.id != "lost" && note.id != "trimmed";
  });
  return answer;
}

}  // namespace opscope::library
