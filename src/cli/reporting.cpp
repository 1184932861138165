#include "cli/reporting.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "analyze/tables/grouping.h"
#include "cli/pages.h"
#include "cli/roofs.h"
#include "cli/terminal.h"
#include "cli/values.h"
#include "read/reader.h"

namespace opscope::cli {

namespace {

constexpr size_t kOpsWorthProgress = 5'000'000;

// The tables are still worth having if the capture's folder is not ours to write to.
void save_roofline(analyze::Report& report, const std::string& capture) {
  std::vector<std::string>& notes = std::ranges::find(report.tables, "roofline", &analyze::Table::key)->notes;
  try {
    save(capture + ".roofline.csv", write::to_roofline_csv(report));
    save(capture + ".roofline.svg", write::to_roofline_svg(report));
    notes.push_back("Saved as " + capture + ".roofline.svg and .csv");
  } catch (const std::runtime_error& error) {
    report.notes.push_back({"side-files", error.what()});
  }
}

}  // namespace

std::vector<Option> FilterFlags::options() {
  return {
      {"--phase", "NAME", "Only these phases", &phases, {analyze::kPhaseNames.begin(), analyze::kPhaseNames.end()}},
      {"--context", "N", "Only this context or llama-bench test, by its number in the report", &contexts},
      {"--from", "TIME", "Only from this time after the start, such as 1.5s or 250ms", &from},
      {"--to", "TIME", "Only up to this time", &to},
      {"--name", "PATTERN", "Only ops whose op, tensor or weight contains this, or matches it with * and ?", &name},
      {"--backend", "NAME", "Only ops and copies of this backend", &backend},
  };
}

analyze::Filter FilterFlags::parse() const {
  analyze::Filter filter;
  for (const std::string& phase : phases) {
    filter.phases.push_back(
        static_cast<analyze::Phase>(std::ranges::find(analyze::kPhaseNames, phase) - analyze::kPhaseNames.begin()));
  }
  for (const std::string& list : contexts) {
    for (size_t at = 0; at <= list.size(); at = std::min(list.find(',', at), list.size()) + 1) {
      filter.contexts.push_back(parse_count("--context", list.substr(at, list.find(',', at) - at)));
    }
  }
  if (!from.empty()) filter.from_ns = parse_time_ns("--from", from);
  if (!to.empty()) filter.to_ns = parse_time_ns("--to", to);
  if (filter.from_ns >= filter.to_ns) throw std::runtime_error("--from must be earlier than --to");
  filter.name = name;
  filter.backend = backend;
  return filter;
}

Option format_option(std::string& format) {
  Option option{"--format", "FORMAT", "The report's form", &format};
  for (const write::Format& known : write::kFormats) {
    if (known.name != "dot") option.choices.emplace_back(known.name);
  }
  return option;
}

Option roof_option(std::vector<std::string>& roofs) {
  return {"--roof", "ROOF", "A roof such as CPU:memory=40 or CUDA0:f16=800000 (GB/s, GFLOP/s), or a file of them",
          &roofs};
}

std::string render(const analyze::Report& report, const std::string& format, std::FILE* stream) {
  return std::ranges::find(write::kFormats, format, &write::Format::name)->write(report, style_for(stream));
}

std::vector<Option> Reporting::options() {
  Option by{"--by", "KEY", "What to group time by", &by_};
  for (const analyze::Grouping& grouping : analyze::groupings()) by.choices.emplace_back(grouping.key);
  std::vector<Option> options = {
      by, format_option(format_), {"--top", "N", "Show the N largest rows of each table; 0 shows all", &top_}};
  options[1].choices.emplace_back("dot");
  for (Option& option : filter_flags_.options()) options.push_back(std::move(option));
  options.push_back(roof_option(roof_arguments_));
  for (const analyze::Section& section : analyze::sections()) {
    const std::string name(section.name);
    options.push_back({"--" + name, "", std::string(section.description), &sections_[name]});
  }
  options.push_back({"--all", "", "Every section", &all_});
  options.push_back({"--html-viewer", "FILE", "Also save the page that `opscope view` makes", &page_path_});
  options.push_back(
      {"--html-max-records,--max-spans", "N", "Keep at most N spans in that page; 0 keeps all", &page_spans_});
  return options;
}

void Reporting::check() {
  filter_ = filter_flags_.parse();
  parse_max_spans("--html-max-records", page_spans_);
  if (page_path_ == "-") throw std::runtime_error("--html-viewer takes a file; `opscope view -o -` prints a page");
  for (const std::string& argument : roof_arguments_) {
    std::ranges::copy(roofs_from_argument(argument), std::back_inserter(roofs_));
  }
  if (format_ == "dot") report_options_.sections.insert("graph");
  report_options_.chose_grouping = !by_.empty();
  if (!by_.empty()) report_options_.by = by_;
  if (!top_.empty()) report_options_.top = parse_count("--top", top_);
  for (const auto& [name, chosen] : sections_) {
    if (chosen || all_) report_options_.sections.insert(name);
  }
}

model::Trace read_showing_progress(const std::string& path) {
  ProgressLine progress;
  return read::read_file(path, [&](double done) { progress.show("Reading", done); });
}

analyze::DiffInput read_with_timeline(const std::string& path) {
  analyze::DiffInput input{path, read_showing_progress(path), {}};
  input.timeline = analyze::build_timeline(input.trace);
  return input;
}

void check_contexts(const analyze::Filter& filter, const analyze::Timeline& timeline, const std::string& path) {
  for (const uint32_t number : filter.contexts) {
    if (number == 0 || std::ranges::count(timeline.context_numbers, number) == 0) {
      throw std::runtime_error(
          fmt::format("{} has no context {}; the report without --context lists them", path, number));
    }
  }
}

void Reporting::report(model::Trace trace, const std::string& path, std::FILE* stream) const {
  trace.run.roofs.insert(trace.run.roofs.end(), roofs_.begin(), roofs_.end());
  check_page_path(page_path_, path);
  analyze::Report report;
  write::Page page;
  {
    ProgressLine progress(trace.ops.size() > kOpsWorthProgress);
    progress.show("Analysing", 0);
    const analyze::Timeline timeline = analyze::build_timeline(trace);
    check_contexts(filter_, timeline, path);
    const analyze::Profile profile(trace, timeline, filter_);
    progress.show("Analysing", 0.4);
    report = analyze::make_report(profile, report_options_);
    if (!page_path_.empty())
      page.runs.push_back(view_of(profile, path, parse_max_spans("--html-max-records", page_spans_)));
  }
  if (report.find_table("roofline") && std::filesystem::is_regular_file(path)) save_roofline(report, path);
  print(stream, render(report, format_, stream));
  if (!page_path_.empty()) save_page(page, page_path_);
}

}  // namespace opscope::cli
