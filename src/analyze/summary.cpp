#include "analyze/summary.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyze/command_line.h"
#include "analyze/units.h"

namespace opscope::analyze {
namespace {

// The time during which any of the selected graphs was being computed, on any thread.
int64_t graph_time(const Profile& profile) {
  std::vector<std::pair<int64_t, int64_t>> graphs;
  for (uint32_t i = 0; i < profile.trace.spans.size(); ++i) {
    const model::Span& span = profile.trace.spans[i];
    if (span.kind == model::SpanKind::kGraph && profile.stage_of_span(i) != model::kNone)
      graphs.emplace_back(span.start_ns, span.end_ns());
  }
  std::ranges::sort(graphs);
  int64_t total_ns = 0;
  int64_t covered_until_ns = 0;
  for (const auto& [start_ns, end_ns] : graphs) {
    total_ns += profile.filter.clipped_ns(std::max(start_ns, covered_until_ns), end_ns);
    covered_until_ns = std::max(covered_until_ns, end_ns);
  }
  return total_ns;
}

std::string describe_hardware(const model::Trace& trace) {
  std::set<model::StringId> used;
  uint32_t threads = 0;
  for (const model::Split& split : trace.splits) {
    if (split.on_device) used.insert(split.backend);
    threads = std::max(threads, split.threads);
  }
  std::vector<std::string> parts;
  for (const model::Device& device : trace.run.devices) {
    const auto is_used = [&](model::StringId id) { return trace.strings[id] == device.backend; };
    if (std::ranges::any_of(used, is_used)) parts.push_back(device.description);
  }
  const std::string cpu = trace.run.cpu.empty() ? "CPU" : trace.run.cpu;
  if (threads > 0)
    parts.push_back(fmt::format("{} thread{} on {} core{} of {}", threads, threads == 1 ? "" : "s", trace.run.cores,
                                trace.run.cores == 1 ? "" : "s", cpu));
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string describe_setup(const Profile& profile) {
  const model::Trace& trace = profile.trace;
  std::vector<std::string> parts;
  for (size_t i = 0; i < trace.contexts.size(); ++i) {
    const std::string& model = trace.contexts[i].model;
    if (profile.timeline.context_numbers[i] != 0 && std::ranges::count(parts, model) == 0) parts.push_back(model);
  }
  parts.push_back(describe_hardware(trace));
  if (const auto ggml = trace.run.versions.find("ggml"); ggml != trace.run.versions.end())
    parts.push_back("ggml " + ggml->second);
  std::erase(parts, "");
  return fmt::format("{}", fmt::join(parts, " · "));
}

std::optional<model::Note> note_on_own_time(const model::Trace& trace) {
  constexpr double kLeastNs = 50e6;
  constexpr double kLeastShare = 0.02;
  double own_ns = 0;
  double graph_ns = 0;
  for (const model::Span& span : trace.spans) {
    const bool is_own = span.kind == model::SpanKind::kTask && trace.name_of(span) == model::task::kOwnSetUp;
    own_ns += is_own ? static_cast<double>(span.duration_ns) : 0;
    graph_ns += span.kind == model::SpanKind::kGraph ? static_cast<double>(span.duration_ns) : 0;
  }
  if (own_ns < std::max(kLeastNs, kLeastShare * graph_ns)) return std::nullopt;
  return model::Note{"own-set-up",
                     fmt::format("opscope took {} to load its stamps and clone graphs, which shows as time between "
                                 "ops. Most of that comes once, so run for longer or start later with --from.",
                                 format_time(own_ns))};
}

}  // namespace

std::vector<model::Note> notes_on(const model::Trace& trace) {
  const model::Run& run = trace.run;
  std::vector<model::Note> notes;
  if (!run.why_incomplete.empty()) notes.push_back({"incomplete", "Incomplete: " + run.why_incomplete + "."});
  if (!run.lost.empty()) {
    std::vector<std::string> losses;
    for (auto [cause, count] : std::vector<std::pair<std::string, int64_t>>(run.lost.begin(), run.lost.end())) {
      std::ranges::replace(cause, '_', ' ');
      losses.push_back(format_count(static_cast<double>(count)) + " " + cause);
    }
    notes.push_back({"lost", fmt::format("Lost: {}.", fmt::join(losses, ", "))});
  }
  if (!run.experiments.empty()) {
    const bool replaces_ops = run.experiments.contains("q4-routes") || run.experiments.contains("replay");
    const bool steps = replaces_ops || run.experiments.contains("numerics");
    notes.push_back(
        {"experiment",
         fmt::format("This was an experiment (--{}), so its times say little: {}.", fmt::join(run.experiments, ", --"),
                     replaces_ops ? "ops were replaced, which changes the program's results"
                     : steps      ? "each op ran alone and unfused, which may change how results round"
                                  : "each captured kernel ran alone")});
  }
  notes.insert(notes.end(), run.notes.begin(), run.notes.end());
  if (auto own = note_on_own_time(trace)) notes.push_back(std::move(*own));
  const auto sets_gpu_mode = [](const model::Process& process) {
    return std::ranges::any_of(process.variables,
                               [](const std::string& variable) { return variable.starts_with("OPSCOPE_GPU="); });
  };
  if (std::ranges::any_of(run.processes, sets_gpu_mode) &&
      std::ranges::none_of(trace.splits, &model::Split::on_device)) {
    notes.push_back(
        {"gpu-unused",
         "--gpu had no effect, because no graph ran on a GPU. The program's own log says which devices it found."});
  }
  if (trace.splits.empty() && !trace.imported && trace.declared.events == 0 && run.why_incomplete.empty() &&
      run.notes.empty() && !run.experiments.contains("capture-kernels")) {
    notes.push_back(
        run.processes.empty()
            ? model::Note{"no-ggml",
                          "No ggml was seen in use. If it is linked statically and stripped, opscope cannot find it; "
                          "`opscope doctor -- PROGRAM` says whether that is so, and what to do. A command that clears "
                          "LD_PRELOAD or changes the user (sudo, env -i, docker, ssh) "
                          "must come before `opscope run`, not after it."}
            : model::Note{"no-graphs",
                          "ggml was loaded but computed no graph. Check the program's own output for an error."});
  }
  return notes;
}

void add_summary(const Profile& profile, Report& report) {
  const model::Run& run = profile.trace.run;
  const int64_t graph_ns = graph_time(profile);
  double op_ns = 0;
  double op_count = 0;
  int64_t graphs = 0;
  for (const Stage& stage : profile.stages) {
    op_ns += stage.op_ns;
    op_count += stage.op_count;
    graphs += stage.graphs;
  }
  std::vector<std::string> variables;
  int64_t peak_resident_bytes = 0;
  for (const model::Process& process : run.processes) {
    for (const std::string& variable : process.variables) {
      if (std::ranges::count(variables, variable) == 0) variables.push_back(variable);
    }
    if (!process.usage.empty())
      peak_resident_bytes = std::max(peak_resident_bytes, process.usage.back().peak_resident_bytes);
  }
  const auto known = [](int64_t value) { return value > 0 ? Cell(value) : Cell(); };
  report.summary = {
      {"source", Cell(run.source)},
      {"complete", run.why_incomplete.empty()},
      {"wall_ns", Cell(run.wall_ns)},
      {"graph_ns", Cell(graph_ns)},
      {"op_ns", whole(op_ns)},
      {"op_count", whole(op_count)},
      {"lost", run.lost},
      {"graph_count", Cell(graphs)},
      {"sampled", profile.weighting.estimated > 0},
      {"exit_status", run.exit_status ? whole(*run.exit_status) : Cell()},
      {"process_count", whole(run.processes.size())},
      {"peak_resident_bytes", known(peak_resident_bytes)},
      {"cpu", text_or_unknown(run.cpu)},
      {"cores", known(run.cores)},
      {"command", run.command},
      {"variables", variables},
      {"versions", run.versions},
  };

  report.heading.push_back(CommandLine(run.command).abridged());
  if (const std::string setup = describe_setup(profile); !setup.empty()) report.heading.push_back(setup);
  std::string totals = format_time(static_cast<double>(run.wall_ns)) + " wall";
  if (graph_ns > 0) {
    totals += fmt::format(" · {} in {} graph{}", format_time(static_cast<double>(graph_ns)),
                          format_count(static_cast<double>(graphs)), graphs == 1 ? "" : "s");
    if (run.experiments.empty()) totals += fmt::format(" · {} ops", format_count(op_count));
  }
  if (run.processes.size() > 1) totals += fmt::format(" · {} processes", run.processes.size());
  if (run.exit_status.value_or(0) != 0) totals += fmt::format(" · exit status {}", *run.exit_status);
  report.heading.push_back(totals);

  report.notes = notes_on(profile.trace);
  const bool nothing_left =
      profile.totals.empty() && profile.copy_spans.empty() && (profile.stages.empty() || profile.filter.picks_rows());
  if (nothing_left && !profile.trace.splits.empty())
    report.notes.push_back({"no-match", "Nothing matches the filters."});
}

}  // namespace opscope::analyze
