#include "cli/reporting.h"
#include "analyze/roofs.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "analyze/tables/grouping.h"
#include "base/error.h"
#include "cli/destinations.h"
#include "cli/exporting.h"
#include "cli/pages.h"
#include "cli/roofs.h"
#include "cli/side_files.h"
#include "cli/terminal.h"
#include "cli/values.h"
#include "read/reader.h"

namespace opscope::cli {

namespace {

constexpr size_t kOpsWorthProgress = 5'000'000;

// The value of --weight, which applies to every file that the command reads.
std::string stack_weight;

void check_phases(const analyze::Filter& filter, const model::Trace& trace, const analyze::Timeline& timeline,
                  const std::string& path) {
  std::vector<std::string> known(analyze::kPhaseNames.begin(), analyze::kPhaseNames.end());
  std::set<analyze::Phase> inferred;
  for (const analyze::Step& step : timeline.steps) {
    const bool is_named_apart = !step.marked && static_cast<size_t>(step.phase) >= analyze::kPhaseNames.size();
    if (is_named_apart && inferred.insert(step.phase).second) known.push_back(name_of(step.phase));
  }
  std::set<model::StringId> seen;
  for (const model::Scope& scope : trace.declared.scopes) {
    if (scope.kind == model::ScopeKind::kPhase && seen.insert(scope.name).second)
      known.push_back(trace.strings[scope.name]);
  }
  for (const model::LoggedStage& stage : trace.imported.stages) known.push_back(stage.name);
  for (const analyze::Phase phase : filter.phases) {
    if (std::ranges::count(known, name_of(phase)) > 0) continue;
    known.resize(std::min<size_t>(known.size(), 30));
    throw base::usage_error(
        fmt::format("{} has no phase '{}'; --phase takes {}", path, name_of(phase), fmt::join(known, ", ")));
  }
}

// An event file says nothing of its machine, and is as a rule read on the one that wrote it.
void borrow_roofs(model::Trace& trace) {
  if (trace.declared.events == 0 || trace.run.source == "opscope" || !trace.run.roofs.empty()) return;
  trace.run.roofs = cached_roofs();
  if (!trace.run.roofs.empty())
    trace.run.add_note(
        "borrowed-roofs",
        "The roofs are this machine's. If the file was written on another, give that one's with --roof.");
}

}  // namespace

std::vector<Option> FilterFlags::options() {
  Option phase{"--phase",
               "NAME",
               "Only these phases, which the program marked or are among",
               &phases,
               {analyze::kPhaseNames.begin(), analyze::kPhaseNames.end()}};
  phase.takes_others = true;
  return {
      phase,
      {"--context", "N", "Only this context or llama-bench test, by its number in the report", &contexts},
      {"--from", "TIME", "Only from this time after the start, such as 1.5s or 250ms", &from},
      {"--to", "TIME", "Only up to this time", &to},
      {"--name", "PATTERN", "Only ops whose op, tensor or weight contains this, or matches it with * and ?", &name},
      {"--backend", "NAME", "Only ops and copies of this backend", &backend},
      {"--weight", "TIME", "What a weight of 1 stands for in folded stacks, such as 1us or 10ms", &stack_weight},
  };
}

analyze::Filter FilterFlags::parse() const {
  analyze::Filter filter;
  for (const std::string& phase : phases) filter.phases.push_back(analyze::phase_named(phase));
  for (const std::string& list : contexts) {
    for (size_t at = 0; at <= list.size(); at = std::min(list.find(',', at), list.size()) + 1) {
      filter.contexts.push_back(parse_count("--context", list.substr(at, list.find(',', at) - at)));
    }
  }
  if (!from.empty()) filter.from_ns = parse_time_ns("--from", from);
  if (!to.empty()) filter.to_ns = parse_time_ns("--to", to);
  if (filter.from_ns >= filter.to_ns) throw base::usage_error("--from must be earlier than --to");
  if (!stack_weight.empty()) parse_time_ns("--weight", stack_weight);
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
  filter_ = filter_flags_.parse();
  parse_max_spans("--html-max-records", page_spans_);
  page_ = side_output("--html-viewer", page_path_, base::output::kPage);
  for (const auto& output : {side_output("--chrome-trace", chrome_path_, export_kind("chrome")),
                             side_output("--export-ops", ops_path_, export_kind("ops"))}) {
    if (output) exports_.push_back(*output);
  }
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
  const int64_t weight_ns = stack_weight.empty() ? 0 : parse_time_ns("--weight", stack_weight);
  model::Trace trace = read::read_file(path, [&](double done) { progress.show("Reading", done); });
  if (weight_ns > 0) trace.imported.ns_per_weight = static_cast<double>(weight_ns);
  return trace;
}

analyze::DiffInput read_with_timeline(const std::string& path) {
  analyze::DiffInput input{path, read_showing_progress(path), {}};
  input.timeline = analyze::build_timeline(input.trace);
  return input;
}

analyze::DiffInput read_for_sharing(const std::string& path) {
  analyze::DiffInput input{std::filesystem::path(path).filename(), read_showing_progress(path), {}};
  make_shareable(input.trace);
  input.timeline = analyze::build_timeline(input.trace);
  return input;
}

void check_filter(const analyze::Filter& filter, const model::Trace& trace, const analyze::Timeline& timeline,
                  const std::string& path) {
  check_phases(filter, trace, timeline, path);
  for (const uint32_t number : filter.contexts) {
    if (number == 0 || std::ranges::count(timeline.context_numbers, number) == 0) {
      throw base::usage_error(
          fmt::format("{} has no context {}; the report without --context lists them", path, number));
    }
  }
}

void Reporting::report(model::Trace trace, const std::string& path, std::FILE* stream) const {
  analyze::add_user_roofs(roofs_, trace);
  if (report_options_.sections.contains("roofline")) borrow_roofs(trace);
  analyze::Report report;
  {
    ProgressLine progress(trace.ops.size() > kOpsWorthProgress);
    progress.show("Analysing", 0);
    const analyze::Timeline timeline = analyze::build_timeline(trace);
    check_filter(filter_, trace, timeline, path);
    const analyze::Profile profile(trace, timeline, filter_);
    progress.show("Analysing", 0.4);
    report = analyze::make_report(profile, report_options_);
    if (std::filesystem::is_regular_file(path)) save_side_files(profile, path, report);
  }
  print(stream, render(report, format_, stream));
  // CSV has no place for them, and a file that was read in part must not pass for a whole one.
  for (const model::Note& note : report.notes) {
    if (format_ == "csv" && trace.imported && stream == stdout) tell(note.text);
  }
  if (page_ || !exports_.empty()) save_shareable_outputs(trace, path);
}

void Reporting::save_shareable_outputs(model::Trace& trace, const std::string& path) const {
  make_shareable(trace);
  const analyze::Timeline timeline = analyze::build_timeline(trace);
  const analyze::Profile profile(trace, timeline, filter_);
  for (const os::Destination& destination : exports_) export_to(profile, destination);
  if (page_) {
    write::Page page;
    page.runs.push_back(view_of(profile, path, parse_max_spans("--html-max-records", page_spans_)));
    save_page(page, *page_);
  }
}

}  // namespace opscope::cli
