#include "analyze/summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analyze/naming/command_line.h"
#include "analyze/notes.h"
#include "analyze/profile/context_facts.h"
#include "analyze/profile/has.h"
#include "base/plural.h"
#include "model/backend_names.h"
#include "table/units.h"

namespace opscope::analyze {
namespace {

std::string describe_hardware(const Profile& profile) {
  const model::Catalog& catalog = profile.catalog;
  const uint32_t threads = profile.survey.most_threads;
  std::vector<std::string> parts;
  std::map<std::string, int> counts;
  for (const model::Device& device : catalog.run.devices) {
    // CUDA's virtual devices end as in `NVIDIA H200 (dev p0/v1)`.
    const std::string name = device.description.substr(0, device.description.find(" (dev p"));
    const std::string kind = name == device.description ? name : name + " (virtual)";
    if (std::ranges::count(profile.survey.device_backends, device.backend) > 0 &&
        !model::is_tensor_split(device.backend) && counts[kind]++ == 0)
      parts.push_back(kind);
  }
  for (std::string& kind : parts) kind = counts[kind] > 1 ? fmt::format("{} × {}", counts[kind], kind) : kind;
  const std::string cpu = catalog.run.cpu.empty() ? "CPU" : catalog.run.cpu;
  if (threads > 0)
    parts.push_back(fmt::format("{} on {} of {}", base::count_with_noun(threads, "thread"),
                                base::count_with_noun(catalog.run.cores, "core"), cpu));
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace

std::string describe_setup(const Profile& profile) {
  if (const auto& description = profile.catalog.run.description) return description->setup;
  const model::Catalog& catalog = profile.catalog;
  std::vector<std::string> parts;
  for (const ContextFacts& facts : describe_contexts(profile)) {
    if (std::ranges::count(parts, facts.model_title) == 0) parts.push_back(facts.model_title);
  }
  parts.push_back(describe_hardware(profile));
  if (const auto ggml = catalog.run.versions.find("ggml"); ggml != catalog.run.versions.end())
    parts.push_back("ggml " + ggml->second);
  std::erase(parts, "");
  return fmt::format("{}", fmt::join(parts, " · "));
}

namespace {

// What is not known stays unset.
struct Totals {
  std::optional<int64_t> wall_ns;
  std::optional<int64_t> graph_ns;
  std::optional<int64_t> graphs;
  std::optional<double> op_ns;
  std::optional<double> op_count;
  double stack_weight = 0;
  int64_t built_nodes = 0;
};

Totals totals_of(const Profile& profile) {
  const model::Catalog& catalog = profile.catalog;
  int64_t graphs = 0;
  double op_ns = 0;
  double op_count = 0;
  for (const Stage& stage : profile.stages) {
    op_ns += stage.op_ns;
    op_count += stage.op_count;
    graphs += stage.graphs;
  }
  for (const OpTotal& total : profile.totals) op_ns -= profile.device_rows_ns && total.on_device ? total.total_ns : 0;
  const bool has_timeline = catalog.run.covers_all_time || profile.survey.has_spans;
  const bool knows_ops = catalog.run.covers_all_time || has::ops(profile);
  Totals totals;
  if (has_timeline || catalog.run.wall_ns > 0) totals.wall_ns = catalog.run.wall_ns;
  if (has_timeline) totals.graph_ns = profile.graph_ns;
  if (has_timeline || catalog.tallied_graphs > 0) totals.graphs = graphs;
  if (knows_ops) totals.op_ns = op_ns;
  if (knows_ops && std::ranges::count(catalog.tallies, 0, &model::OpTally::calls) == 0) totals.op_count = op_count;
  for (const model::Stack& stack : catalog.stacks) totals.stack_weight += stack.weight;
  totals.built_nodes = std::ranges::count(catalog.built_graph.nodes, false, &model::BuiltNode::implicit);
  return totals;
}

std::string counted(int64_t count, std::string_view things) {
  return fmt::format("{} {}", format_count(static_cast<double>(count)), things);
}

// The part of the run that --from and --until leave, if they were given and the file has a timeline.
std::optional<model::TimeRange> window_of(const Profile& profile) {
  const model::Run& run = profile.catalog.run;
  const Filter& filter = profile.filter;
  if (!filter.limits_time() || !(run.covers_all_time || profile.survey.has_spans)) return std::nullopt;
  return model::TimeRange{filter.from_ns, std::min(filter.until_ns, std::max(run.wall_ns, filter.from_ns))};
}

// What stands before the run's own length, such as `1.00 s from 100.000 s, of `.
std::string describe_window(const Profile& profile) {
  const std::optional<model::TimeRange> window = window_of(profile);
  if (!window) return "";
  return fmt::format("{} from {:.3f} s, of ", format_time(static_cast<double>(window->until_ns - window->from_ns)),
                     static_cast<double>(window->from_ns) / 1e9);
}

// Where every moment is accounted for, the time in graphs says how much of the run was work.
std::vector<std::string> sum_up_all_time(const Profile& profile, const Totals& totals) {
  const model::Run& run = profile.catalog.run;
  std::vector<std::string> parts = {describe_window(profile) + format_time(static_cast<double>(run.wall_ns)) + " wall"};
  if (profile.graph_ns > 0) {
    parts.push_back(format_time(static_cast<double>(profile.graph_ns)) + " in " +
                    counted(totals.graphs.value_or(0), totals.graphs == 1 ? "graph" : "graphs"));
    if (run.experiments.empty()) parts.push_back(format_count(totals.op_count.value_or(0)) + " ops");
  }
  if (run.processes.size() > 1) parts.push_back(fmt::format("{} processes", run.processes.size()));
  if (run.exit_status.value_or(0) != 0) parts.push_back(fmt::format("exit status {}", *run.exit_status));
  if (has::runtime_events(profile)) parts.push_back(counted(profile.catalog.events.count, "events"));
  if (totals.built_nodes > 0) parts.push_back(counted(totals.built_nodes, "graph nodes"));
  return parts;
}

std::vector<std::string> sum_up_what_was_timed(const Profile& profile, const Totals& totals) {
  const model::Catalog& catalog = profile.catalog;
  const Survey& survey = profile.survey;
  std::vector<std::string> parts;
  if (!catalog.stacks.empty()) {
    parts.push_back(fmt::format("{} in {} stacks",
                                catalog.ns_per_weight ? format_time(totals.stack_weight * *catalog.ns_per_weight)
                                                      : "a weight of " + format_count(totals.stack_weight),
                                catalog.stacks.size()));
  }
  if (catalog.run.wall_ns > 0)
    parts.push_back(describe_window(profile) + format_time(static_cast<double>(catalog.run.wall_ns)) +
                    (survey.has_spans ? " wall" : " in all"));
  if (totals.op_ns)
    parts.push_back(fmt::format("{} in {}ops{}", format_time(*totals.op_ns),
                                totals.op_count ? format_count(*totals.op_count) + " " : "",
                                profile.device_rows_ns ? " on the host" : ""));
  if (!survey.has_spans) parts.emplace_back("totals only, with no timeline");
  if (survey.kernel_runs > 0)
    parts.push_back(format_time(survey.kernel_ns) + " in " +
                    counted(static_cast<int64_t>(survey.kernel_runs), "kernels"));
  return parts;
}

std::vector<Fact> facts_of(const Profile& profile, const Totals& totals) {
  const model::Catalog& catalog = profile.catalog;
  const model::Run& run = catalog.run;
  std::vector<std::string> variables;
  for (const model::Process& process : run.processes) {
    for (const std::string& variable : process.variables) {
      if (std::ranges::count(variables, variable) == 0) variables.push_back(variable);
    }
  }
  const auto known = [](std::optional<int64_t> value) { return value ? Cell(*value) : Cell(); };
  const auto positive = [](int64_t value) { return value > 0 ? Cell(value) : Cell(); };
  std::vector<Fact> facts = {
      {"source", Cell(run.source)},
      {"complete", run.why_incomplete.empty()},
      {"wall_ns", known(totals.wall_ns)},
      {"graph_ns", known(totals.graph_ns)},
      {"op_ns", whole(totals.op_ns)},
      {"op_count", whole(totals.op_count)},
      {"lost", run.lost},
      {"graph_count", known(totals.graphs)},
      {"sampled", profile.is_sampled()},
      {"sampling_error", profile.sampling_error ? Cell(*profile.sampling_error) : Cell()},
      {"exact_percentiles", profile.has_exact_percentiles},
      {"exit_status", known(run.exit_status)},
      {"process_count", whole(run.processes.size())},
      {"peak_resident_bytes", positive(profile.survey.peak_resident_bytes())},
      {"cpu", text_or_unknown(run.cpu)},
      {"cores", positive(run.cores)},
      {"command", run.command},
      {"variables", variables},
      {"versions", run.versions},
  };
  if (run.id != 0) facts.push_back({"run_id", Cell(fmt::format("{:016x}", run.id))});
  if (const int64_t unix_ms = run.start_unix_ms.value_or(0); unix_ms > 0)
    facts.push_back({"started_at", Cell(table::format_calendar_time(unix_ms))});
  if (const std::optional<model::TimeRange> window = window_of(profile))
    facts.insert(facts.end(), {{"from_ns", Cell(window->from_ns)}, {"until_ns", Cell(window->until_ns)}});
  if (!run.covers_all_time && profile.survey.kernel_runs > 0)
    facts.insert(facts.end(),
                 {{"kernel_ns", whole(profile.survey.kernel_ns)}, {"kernel_count", whole(profile.survey.kernel_runs)}});
  if (!catalog.stacks.empty()) facts.push_back({"weight", Cell(totals.stack_weight)});
  if (!run.builds.empty()) facts.insert(facts.end(), {{"builds", run.builds}, {"preloads", run.preloads}});
  if (run.description) facts.push_back({"settings", run.description->settings});
  if (has::runtime_events(profile)) {
    facts.insert(facts.end(), {{"event_count", Cell(catalog.events.count)},
                               {"node_count", Cell(totals.built_nodes)},
                               {"misuse", catalog.events.misuse}});
  }
  return facts;
}

}  // namespace

void add_summary(const Profile& profile, Report& report) {
  const model::Run& run = profile.catalog.run;
  const Totals totals = totals_of(profile);
  report.summary = facts_of(profile, totals);
  report.heading = {run.description ? run.description->title : CommandLine(run.command).abridged()};
  for (const std::string& line :
       {describe_setup(profile),
        fmt::format("{}", fmt::join((run.covers_all_time ? sum_up_all_time : sum_up_what_was_timed)(profile, totals),
                                    " · "))}) {
    if (!line.empty()) report.heading.push_back(line);
  }
  report.notes = notes_on_run(profile);
  std::ranges::move(notes_on_profile(profile), std::back_inserter(report.notes));
}

}  // namespace opscope::analyze
