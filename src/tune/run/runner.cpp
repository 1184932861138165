#include "tune/run/runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "analyze/phases/timeline.h"
#include "base/error.h"
#include "base/text.h"
#include "base/whole_file.h"
#include "capture/settings.h"
#include "flags/files.h"
#include "launch/inspect.h"
#include "library/open.h"
#include "os/outputs.h"
#include "os/process.h"
#include "privacy/quoting.h"

namespace opscope::tune {
namespace {

namespace fs = std::filesystem;

// Longer than a tick of the clock that stamps files, so that a new output never has the old one's time.
constexpr int64_t kFileClockTickNs = 20'000'000;

std::optional<analyze::Profile> read_as_log(const std::string& text) {
  try {
    const library::FilteredRun log{"", read::open_bytes({reinterpret_cast<const uint8_t*>(text.data()), text.size()})};
    analyze::Profile profile = log.sum_up();
    if (!profile.catalog.phase_totals.empty() || !profile.catalog.run.caveats_of(model::Caveat::Kind::kWarning).empty())
      return profile;
  } catch (const base::Error& error) {
    // Most programs print no log that has a reader.
    if (error.kind() == base::ErrorKind::kBug) throw;
  }
  return std::nullopt;
}

bool may_mark_phases(const std::string& program) try {
  return launch::inspect_program(program).uses_api;
} catch (const launch::StartError&) {
  return false;
}

}  // namespace

Runner::Runner(RunSettings settings, flags::GateSpec gate, const flags::Disclosure& disclosure,
               const flags::Registry& registry, std::function<void(const std::string&)> tell)
    : settings_(std::move(settings)),
      gate_(std::move(gate)),
      disclosure_(disclosure),
      registry_(registry),
      tell_(std::move(tell)) {
  if (!gate_.reference.empty()) set_reference(gate_.reference);
  target_ = settings_.prefix.empty() ? local_target(scratch_.path(), requests_)
                                     : remote_target(settings_.prefix, settings_.directory, scratch_.path(), requests_);
  if (gate_.load.is_given()) load_.emplace(gate_.load, registry_, scratch_.path(), requests_, tell_);
}

bool Runner::needs_recorder(const std::string& phase, const flags::Words& command) const {
  if (load_ && (flags::is_load_metric(phase) || phase == "decode")) return false;
  const std::string name = flags::tool_of(command, registry_);
  const bool logs_it =
      name.starts_with("whisper") || (name == "llama-bench" && base::is_among(phase, {"prefill", "decode"}));
  if (!target_->is_local() || logs_it) return false;
  if (std::ranges::count(analyze::kPhaseNames, phase) > 0) return true;
  return phase != "wall" && phase != "peak_memory" && !flags::is_error_metric(phase) &&
         may_mark_phases(flags::program_of(command, registry_));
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
  return (fs::path(settings_.keep.empty() ? scratch_.path() : settings_.keep) / name).string();
}

Measurement Runner::measure(const flags::Launch& launch, const std::string& name, int64_t default_timeout_ns,
                            bool record) {
  Job job{launch, settings_.timeout_ns.value_or(default_timeout_ns)};
  job.measures_memory = limits_memory();
  const bool keeps = !settings_.keep.empty();
  flags::Words products = settings_.fetches;
  if (!gate_.output.empty() && std::ranges::count(products, gate_.output) == 0) products.push_back(gate_.output);
  // Unless it is recorded for a later diff, each run's files take the place of the last one's.
  const std::string stem = record ? name : "last";
  for (const std::string& path : products) {
    const std::string copy =
        fmt::format("{}/{}-{}-{}", scratch_.path(), stem, job.products.size(), fs::path(path).filename().string());
    job.products.push_back({path, copy});
  }
  if (load_) job.launch = load_->on_private_port(job.launch);
  if (target_->is_local() && (record || settings_.record)) {
    const std::string capture = place_for(keeps ? name : stem, "capture.opscope");
    job.launch.command.insert(job.launch.command.begin(), {os::own_program(), "run", "-q", "-o", capture, "--"});
    job.products.push_back({capture, capture});
    if (load_) job.launch.set_variable(capture::kStartSignalVariable, job.start_signal = scratch_.path() + "/start");
  }

  requests_.sleep(
      std::max(std::exchange(has_run_, true) ? settings_.cooldown_ns : 0, job.products.empty() ? 0 : kFileClockTickNs));
  std::optional<LoadResult> served;
  const Execution execution = load_ ? load_->execute(job, served) : target_->execute(job);
  Measurement measurement{name, {}, execution.wall_ns, execution.peak_resident_bytes, {}, {}, execution.output, "", {}};
  measurement.load = std::move(served);
  const std::string log =
      execution.errors + (execution.errors.empty() || execution.errors.ends_with('\n') ? "" : "\n") + execution.output;
  // So that the log fails a later gate too.
  const std::string ending =
      execution.failure_id.empty() ? "" : fmt::format("\n{} {}\n", model::warning::kFailedRunLine, execution.failure);
  if (keeps) os::Destination{place_for(name, "output.log"), base::output::kLogOfRun}.write(log + ending);
  if (!execution.failure_id.empty()) {
    const std::string last =
        quote_last_line(last_line(execution.errors).empty() ? execution.output : execution.errors, launch);
    measurement.failures.push_back(
        {execution.failure_id, execution.failure + (last.empty() ? "" : "; its last line was: " + last)});
    return measurement;
  }
  const std::optional<analyze::Profile> logged = read_as_log(log);
  // Messages on the other stream can hide a table or JSON.
  if (!logged || logged->catalog.phase_totals.empty()) {
    if (auto alone = read_as_log(execution.output)) measurement.take_from(*alone, gate_);
  }
  if (logged) measurement.take_from(*logged, gate_);
  // Every request was answered, whatever a log that was cut off by the server's end suggests.
  if (load_)
    std::erase_if(measurement.failures,
                  [](const Failure& failure) { return failure.id == "unfinished" || failure.id == "lost"; });
  // Those from the log quote its lines.
  for (Failure& failure : measurement.failures) privacy::hide(failure.text, disclosure_.hidden_values(launch));
  read_products(job, execution, measurement);
  return measurement;
}

std::string Runner::quote_last_line(std::string_view output, const flags::Launch& launch) const {
  return quotable_last_line(output, disclosure_.hidden_values(launch));
}

// Into the kept folder or, for a fetched file, the current one.
void Runner::deliver(const std::string& run, const Product& product, const std::string& path) {
  const bool is_fetched = std::ranges::count(settings_.fetches, product.path) > 0;
  if (path == product.copy && target_->is_local()) return;
  if (settings_.keep.empty() && !is_fetched) return;
  const fs::path wanted =
      settings_.keep.empty() ? fs::path(product.path).filename() : fs::path(place_for(run, product.path));
  const std::string bytes = base::read_whole_file(path, kMaxProductBytes);
  const auto destination = [&](const std::string& stem) {
    return os::Destination{stem + wanted.extension().string(), base::output::kFileOfRun};
  };
  // The device may share this folder, so that the file is here already.
  const auto is_here = [&](const std::string& stem) {
    std::error_code missing;
    const std::string file = destination(stem).path;
    return fs::file_size(file, missing) == bytes.size() && base::read_whole_file(file, kMaxProductBytes) == bytes;
  };
  const std::string stem =
      os::first_free_stem(fs::path(wanted).replace_extension().string(), [&](const std::string& it) {
        return !fs::exists(destination(it).path) || destination(it).obstacle().empty() || is_here(it);
      });
  if (!is_here(stem)) destination(stem).write(bytes);
  if (destination(stem).path != wanted && other_names_told_.insert(wanted.string()).second)
    tell_(fmt::format("warning: {} is taken by another file, so the run's is saved as {}", wanted.string(),
                      destination(stem).path));
}

void Runner::read_products(const Job& job, const Execution& execution, Measurement& measurement) {
  for (size_t i = 0; i < job.products.size(); ++i) {
    const Product& product = job.products[i];
    const std::string& path = execution.products[i];
    if (path.empty()) {
      measurement.failures.push_back({"output", "it did not write " + product.path});
      continue;
    }
    deliver(measurement.name, product, path);
    if (product.path == gate_.output) measurement.check_output(path, reference_ ? &*reference_ : nullptr, gate_);
    if (!path.ends_with(".opscope")) continue;
    measurement.captures.push_back(path);
    try {
      measurement.take_from(library::open(path).sum_up(), gate_);
    } catch (const std::runtime_error& error) {
      measurement.failures.push_back({"unreadable", error.what()});
    }
  }
}

}  // namespace opscope::tune
