#include "cli/options/reporting.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "analyze/tables/grouping.h"
#include "cli/options/destinations.h"
#include "cli/options/values.h"
#include "cli/output/exporting.h"
#include "cli/output/pages.h"
#include "cli/output/side_files.h"
#include "cli/output/terminal.h"

namespace opscope::cli {

Option format_option(std::string& format) {
  Option option{"--format", "FORMAT", "The report's form", &format};
  for (const write::Format& known : write::kFormats) {
    if (known.name != "dot") option.choices.emplace_back(known.name);
  }
  return option;
}

std::string render(const table::Report& report, const std::string& format, std::FILE* stream) {
  return std::ranges::find(write::kFormats, format, &write::Format::name)->write(report, style_for(stream));
}

void print_report(const table::Report& report, const std::string& format) {
  print(stdout, render(report, format, stdout));
  for (const table::Note& note : report.notes) {
    if (format == "csv") tell(note.text);
  }
}

std::vector<Option> Reporting::options() {
  Option by{"--by", "KEY", "What to group time by", &by_};
  for (const analyze::Grouping& grouping : analyze::groupings()) by.choices.emplace_back(grouping.key);
  std::vector<Option> options = {
      by, format_option(format_), {"--top", "N", "Show the N largest rows of each table; 0 shows all", &top_}};
  options[1].choices.emplace_back("dot");
  for (Option& option : reading_.options()) options.push_back(std::move(option));
  options.push_back(reading_.roof_option());
  for (const analyze::Section& section : analyze::sections()) {
    const std::string name(section.name);
    options.push_back({"--" + name, "", std::string(section.description), &sections_[name]});
  }
  options.push_back({"--all", "", "Every section", &all_});
  options.push_back(
      output_option("--html-viewer", "FILE", "Also save the page that `opscope view` makes", &page_path_));
  options.push_back(
      {"--html-max-records,--max-spans", "N", "Keep at most N spans in that page; 0 keeps all", &page_spans_});
  return options;
}

std::vector<Option> Reporting::profiler_options() {
  return {{"--top-ops", "N", "Show only the N ops with the most time", &top_ops_},
          {"--top-kernels", "N", "Show only the N longest single runs", &top_kernels_},
          {"--inefficiency", "", "Show only ops by their time for each byte of their result",
           &report_options_.inefficiency},
          output_option("--chrome-trace", "FILE", "Also save what `export --to chrome` writes", &chrome_path_),
          output_option("--export-ops", "FILE", "Also save what `export --to ops` writes", &ops_path_)};
}

void Reporting::check() {
  if (!top_ops_.empty()) report_options_.top_ops = parse_count("--top-ops", top_ops_);
  if (!top_kernels_.empty()) report_options_.top_kernels = parse_count("--top-kernels", top_kernels_);
  open_options_ = reading_.parse();
  parse_max_spans("--html-max-records", page_spans_);
  page_ = side_output("--html-viewer", page_path_, base::output::kPage);
  for (const auto& output : {side_output("--chrome-trace", chrome_path_, export_kind("chrome")),
                             side_output("--export-ops", ops_path_, export_kind("ops"))}) {
    if (output) exports_.push_back(*output);
  }
  if (format_ == "dot") report_options_.sections.insert("graph");
  report_options_.chose_grouping = !by_.empty();
  if (!by_.empty()) report_options_.by = by_;
  if (!top_.empty()) report_options_.top = parse_count("--top", top_);
  for (const auto& [name, chosen] : sections_) {
    if (chosen || all_) report_options_.sections.insert(name);
  }
}

void Reporting::report(const std::string& path, std::FILE* stream, const std::optional<RoofSite>& site) const {
  library::FilteredRun run = library::open(path, open_options_);
  if (report_options_.sections.contains("roofline")) library::lend_roofs_to_event_file(run, cached_roofs());
  std::optional reported(library::report(run, report_options_));
  if (const auto roofs = site ? add_missing_roofs(reported->profile, path, *site) : std::vector<model::Roof>();
      !roofs.empty()) {
    library::add_measured_roofs(run, roofs);
    reported.reset();
    reported.emplace(library::report(run, report_options_));
  }
  if (std::filesystem::is_regular_file(path) && !std::getenv("OPSCOPE_NO_SIDE_FILES")) save_side_files(path, *reported);
  print(stream, render(reported->report, format_, stream));
  // CSV has no place for them, and a file that was read in part must not pass for a whole one.
  for (const table::Note& note : reported->report.notes) {
    if (format_ == "csv" && stream == stdout) tell(note.text);
  }
  reported.reset();
  if (page_ || !exports_.empty()) save_shareable_outputs(run);
}

void Reporting::save_shareable_outputs(library::FilteredRun& run) const {
  make_shareable(run);
  for (const os::Destination& destination : exports_) export_to(run, destination);
  if (page_) save_page(library::page({{run}}, parse_max_spans("--html-max-records", page_spans_)), *page_);
}

}  // namespace opscope::cli
