#include "analyze/notes.h"

#include <fmt/ranges.h>

#include "analyze/profile/has.h"
#include "analyze/profile/roofs.h"

namespace opscope::analyze {
namespace {

std::optional<Note> note_on_own_time(const Survey& survey) {
  constexpr double kLeastNs = 50e6;
  constexpr double kLeastShare = 0.02;
  const double own_ns = survey.own_set_up_ns;
  if (own_ns < std::max(kLeastNs, kLeastShare * survey.graph_ns)) return std::nullopt;
  return Note{"own-set-up",
              fmt::format("opscope took {} to load its stamps and clone graphs, which shows as time between "
                          "ops. Most of that comes once, so run for longer or start later with --from.",
                          format_time(own_ns))};
}

// A backend that has no collector has untimed ops too, but more samples would not help it.
std::optional<Note> note_on_missing_samples(const Profile& profile) {
  constexpr double kLeastShare = 0.01;
  std::set<model::StringId> sampled_backends;
  for (const SplitTotal& split : profile.splits) {
    if (split.as_device_graph || split.method == model::Method::kDeviceStamps || split.was_passed_over)
      sampled_backends.insert(split.backend);
  }
  double untimed_ns = 0;
  for (const Stage& stage : profile.stages) {
    for (const auto& [backend, ns] : stage.untimed_ns)
      untimed_ns += sampled_backends.contains(backend) ? static_cast<double>(ns) : 0;
  }
  if (!profile.filter.limits_time() || untimed_ns <= kLeastShare * profile.rows_ns) return std::nullopt;
  return Note{"window-not-sampled",
              fmt::format("{} is in (ops not timed), because no graph of like size was sampled in this "
                          "window. Widen it, or record with --cpu every --gpu every.",
                          format_time(untimed_ns))};
}

Note note_on_no_ggml(const model::Run& run) {
  if (run.is_from_windows) {
    return {"no-ggml",
            "No ggml was seen in use. If it is linked into the program and not exported, opscope cannot find it; "
            "`opscope doctor -- PROGRAM` says whether that is so. Nor does opscope see a program that Windows starts "
            "for the command, such as a service."};
  }
  return {"no-ggml",
          "No ggml was seen in use. If it is linked statically and stripped, opscope cannot find it; "
          "`opscope doctor -- PROGRAM` says whether that is so, and what to do. A command that clears "
          "LD_PRELOAD or changes the user (sudo, env -i, docker, ssh) "
          "must come before `opscope run`, not after it; --prefix records through ssh or docker."};
}

Note note_on_frameworks(const std::set<std::string>& names) {
  std::vector<std::string_view> ways;
  if (names.contains("PyTorch"))
    ways.emplace_back(
        "For PyTorch, put the work within `with torch.profiler.profile(record_shapes=True) as p:`, and then call "
        "`p.export_chrome_trace(\"trace.json\")`.");
  if (names.contains("ONNX Runtime"))
    ways.emplace_back(
        "For ONNX Runtime, set `enable_profiling = True` in the session's `SessionOptions`; `session.end_profiling()` "
        "then names the trace.");
  if (names.contains("JAX"))
    ways.emplace_back(
        "For JAX, put the work within `with jax.profiler.trace(\"traces\", create_perfetto_trace=True):`.");
  return {"no-ggml",
          fmt::format("The program uses {} and no ggml, so opscope has not timed it. It can read the framework's own "
                      "trace, with `opscope report FILE`. {}",
                      fmt::join(names, " and "), fmt::join(ways, " "))};
}

std::optional<Note> note_on_misuse(const model::EventLog& events) {
  std::vector<std::string> counts;
  for (const auto& [kind, count] : events.misuse) {
    counts.push_back(fmt::format("{}: {}", kind, format_count(static_cast<double>(count))));
    std::ranges::replace(counts.back(), '_', ' ');
  }
  if (counts.empty()) return std::nullopt;
  return Note{"misuse", fmt::format("Irregular events ({}).", fmt::join(counts, ", "))};
}

}  // namespace

std::vector<Note> notes_on_run(const Profile& profile) {
  const model::Run& run = profile.catalog.run;
  std::vector<Note> notes;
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
  if (std::ranges::any_of(profile.stages, &Stage::has_unknown_tokens)) {
    notes.push_back({"tokens-unknown",
                     "The program checked drafts, and the capture does not say how much of each it accepted. So the "
                     "tokens that users "
                     "got, and their rate, are not known. Record it again with this version of opscope."});
  }
  const std::vector<model::Caveat> caveats = run.caveats_of(model::Caveat::Kind::kNote);
  for (const model::Caveat& caveat : caveats) notes.push_back({caveat.id, caveat.text});
  if (auto unused = note_on_given_roofs(profile)) notes.push_back(std::move(*unused));
  if (auto own = note_on_own_time(profile.survey)) notes.push_back(std::move(*own));
  const auto sets_gpu_mode = [](const model::Process& process) {
    return std::ranges::any_of(process.variables,
                               [](const std::string& variable) { return variable.starts_with("OPSCOPE_GPU="); });
  };
  if (std::ranges::any_of(run.processes, sets_gpu_mode) && profile.survey.device_backends.empty()) {
    notes.push_back(
        {"gpu-unused",
         "--gpu had no effect, because no graph ran on a GPU. The program's own log says which devices it found."});
  }
  if (profile.survey.splits == 0 && run.covers_all_time && !has::runtime_events(profile) &&
      run.why_incomplete.empty() && caveats.empty() && !run.experiments.contains("capture-kernels")) {
    notes.push_back(run.processes.empty() && !run.frameworks.empty() ? note_on_frameworks(run.frameworks)
                    : run.processes.empty()
                        ? note_on_no_ggml(run)
                        : Note{"no-graphs",
                               "ggml was loaded but computed no graph. If the program had work to do in that time, "
                               "check its own output for an error."});
  }
  return notes;
}

std::vector<Note> notes_on_profile(const Profile& profile) {
  const model::Catalog& catalog = profile.catalog;
  const Survey& survey = profile.survey;
  std::vector<Note> notes;
  const bool nothing_left =
      profile.totals.empty() && profile.copies.empty() && (profile.stages.empty() || profile.filter.picks_rows());
  if (nothing_left && survey.splits > 0) notes.push_back({"no-match", "Nothing matches the filters."});
  if (auto missing = note_on_missing_samples(profile)) notes.push_back(std::move(*missing));
  if (auto misuse = note_on_misuse(catalog.events)) notes.push_back(std::move(*misuse));
  if (!catalog.run.covers_all_time && !survey.has_spans && profile.filter.limits_time())
    notes.push_back({"no-timeline", "--from and --until have no effect, because the file has no timeline."});
  if (!catalog.run.covers_all_time && !survey.has_ops && survey.has_tasks) {
    notes.push_back({"only-tasks",
                     "The file has annotations, calls or asynchronous spans, but no ops. `opscope view` draws "
                     "them, and `opscope query` has them in `spans`."});
  }
  if (!profile.has_exact_percentiles) {
    notes.push_back({"approximate-percentiles",
                     "The run is long, so medians and percentiles come from histograms, and are within 1%."});
  }
  if (std::ranges::any_of(catalog.graphs, &model::Graph::has_varying_shapes)) {
    notes.push_back({"varying-shapes",
                     "The run has so many shapes that later ones share their rows, with * for an extent that varies. "
                     "A window of a few seconds, given with --from and --until, shows its shapes in full."});
  }
  return notes;
}

}  // namespace opscope::analyze
