#include "tune/run/runner.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "analyze/timeline.h"
#include "flags/files.h"
#include "launch/inspect.h"
#include "read/reader.h"

namespace opscope::tune {
namespace {

namespace fs = std::filesystem;

// Longer than a tick of the clock that stamps files, so that a new output never has the old one's time.
constexpr int64_t kFileClockTickNs = 20'000'000;

std::optional<model::Trace> read_as_log(const std::string& text) {
  try {
    model::Trace trace = read::read_bytes({reinterpret_cast<const uint8_t*>(text.data()), text.size()});
    if (!trace.imported.stages.empty() || !trace.imported.warnings.empty()) return trace;
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): most programs print no log that has a reader
  }
  return std::nullopt;
}

bool may_mark_phases(const std::string& program) try {
  return launch::inspect_program(program).uses_api;
} catch (const launch::StartError&) {
  return false;
}

}  // namespace

Runner::Runner(RunSettings settings, flags::GateSpec gate) : settings_(std::move(settings)), gate_(std::move(gate)) {
  if (!gate_.reference.empty()) set_reference(gate_.reference);
  if (!settings_.keep.empty()) fs::create_directories(settings_.keep);
  target_ = settings_.prefix.empty() ? local_target(scratch_.path(), requests_)
                                     : remote_target(settings_.prefix, settings_.directory, scratch_.path(), requests_);
}

bool Runner::needs_recorder(const std::string& phase, const std::string& program) const {
  const std::string name = fs::path(program).filename();
  const bool logs_it =
      name.starts_with("whisper") || (name == "llama-bench" && flags::is_among(phase, {"prefill", "decode"}));
  if (!target_->is_local() || logs_it) return false;
  if (std::ranges::count(analyze::kPhaseNames, phase) > 0) return true;
  return phase != "wall" && phase != "peak_memory" && !flags::is_error_metric(phase) && may_mark_phases(program);
}

bool Runner::limits_memory() const {
  return std::ranges::count(gate_.limits, "peak_memory", &flags::Limit::metric) > 0;
}

void Runner::add_memory_of(const flags::Launch& launch, int64_t timeout_ns, Measurement& measurement) {
  Job job{launch, settings_.timeout_ns.value_or(timeout_ns)};
  job.measures_memory = true;
  const Execution run = target_->execute(job);
  if (!run.failure_id.empty()) measurement.failures.push_back({run.failure_id, "at the full context " + run.failure});
  measurement.peak_resident_bytes = std::max(measurement.peak_resident_bytes, run.peak_resident_bytes);
}

std::string Runner::place_for(const std::string& run, const std::string& path) const {
  std::string name = run + "-" + fs::path(path).filename().string();
  std::ranges::replace(name, ' ', '-');
  return fs::path(settings_.keep.empty() ? scratch_.path() : settings_.keep) / name;
}

Measurement Runner::measure(const flags::Launch& launch, const std::string& name, int64_t default_timeout_ns,
                            bool record) {
  Job job{launch, settings_.timeout_ns.value_or(default_timeout_ns)};
  job.measures_memory = limits_memory();
  const bool keeps = !settings_.keep.empty();
  for (const std::string& path : settings_.fetches)
    job.products.push_back({path, keeps ? place_for(name, path) : fs::path(path).filename().string()});
  // Without a folder to keep them in, each run's files take the place of the last one's.
  const std::string stem = keeps || record ? name : "last";
  if (!gate_.output.empty() && std::ranges::count(settings_.fetches, gate_.output) == 0)
    job.products.push_back({gate_.output, place_for(stem, gate_.output)});
  if (target_->is_local() && (record || settings_.record)) {
    const std::string capture = place_for(stem, "capture.opscope");
    job.launch.command.insert(job.launch.command.begin(), {launch::own_program(), "run", "-q", "-o", capture, "--"});
    job.products.push_back({capture, capture});
  }

  requests_.sleep(
      std::max(std::exchange(has_run_, true) ? settings_.cooldown_ns : 0, job.products.empty() ? 0 : kFileClockTickNs));
  const Execution execution = target_->execute(job);
  Measurement measurement{name, {}, execution.wall_ns, execution.peak_resident_bytes, {}, {}, execution.output, "", {}};
  const std::string log =
      execution.errors + (execution.errors.empty() || execution.errors.ends_with('\n') ? "" : "\n") + execution.output;
  // So that the log fails a later gate too.
  const std::string ending =
      execution.failure_id.empty() ? "" : fmt::format("\n{} {}\n", model::warning::kFailedRunLine, execution.failure);
  if (keeps) flags::write_file(place_for(name, "output.log"), log + ending);
  if (!execution.failure_id.empty()) {
    const std::string last = last_line(last_line(execution.errors).empty() ? execution.output : execution.errors);
    measurement.failures.push_back(
        {execution.failure_id, execution.failure + (last.empty() ? "" : "; its last line was: " + last)});
    return measurement;
  }
  std::optional<model::Trace> logged = read_as_log(log);
  // Messages on the other stream can hide a table or JSON.
  if (!logged || logged->imported.stages.empty()) {
    if (auto alone = read_as_log(execution.output)) measurement.take_from(*alone, gate_);
  }
  if (logged) measurement.take_from(*logged, gate_);
  read_products(job, execution, measurement);
  return measurement;
}

void Runner::read_products(const Job& job, const Execution& execution, Measurement& measurement) const {
  for (size_t i = 0; i < job.products.size(); ++i) {
    const Product& product = job.products[i];
    const std::string& path = execution.products[i];
    if (path.empty()) {
      measurement.failures.push_back({"output", "it did not write " + product.path});
      continue;
    }
    if (!settings_.keep.empty() && path != product.copy)
      fs::copy_file(path, product.copy, fs::copy_options::overwrite_existing);
    if (product.path == gate_.output) measurement.check_output(path, reference_ ? &*reference_ : nullptr, gate_);
    if (!path.ends_with(".opscope")) continue;
    measurement.captures.push_back(path);
    try {
      measurement.take_from(read::read_file(path), gate_);
    } catch (const std::runtime_error& error) {
      measurement.failures.push_back({"unreadable", error.what()});
    }
  }
}

}  // namespace opscope::tune
