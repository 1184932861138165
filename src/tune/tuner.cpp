#include "tune/tuner.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "flags/check.h"
#include "flags/files.h"
#include "launch/child.h"
#include "tune/gate/verdict.h"
#include "tune/search/proposal.h"

namespace opscope::tune {
namespace {

namespace fs = std::filesystem;

constexpr double kDefaultPsnr = 35;
constexpr double kTimeoutInBaselines = 3;
constexpr double kTimeoutSlackSeconds = 5;

TuneRequest with_defaults(TuneRequest request, const flags::Registry& registry) {
  const auto given = [&](const char* name) { return flags::switch_value(request.launch.command, name, registry); };
  const std::string program = fs::path(flags::program_of(request.launch.command, registry)).filename();
  const bool is_diffusion = program == "sd" || program.starts_with("sd-");
  if (request.objective.empty()) {
    const bool generates = waits_for_input(program) || flags::is_among(program, {"llama-bench", "llama-completion"});
    request.objective = is_diffusion         ? "generate_image"
                        : !generates         ? "wall"
                        : given("-n") == "0" ? "prefill"
                                             : "decode";
  }
  if (request.objective == "peak_memory" || flags::is_error_metric(request.objective))
    throw std::runtime_error("--objective is decode, prefill, wall or a phase; give " + request.objective +
                             " a limit instead");
  flags::GateSpec& gate = request.gate;
  if (is_diffusion && gate.output.empty()) {
    gate.output = given("-o").value_or(given("--output").value_or("output.png"));
    if (!gate.output.ends_with(".png") || gate.output.find('%') != std::string::npos) gate.output.clear();
  }
  if (gate.output.empty() && (gate.limits_error() || !gate.reference.empty()))
    throw std::runtime_error("name the file that the program writes with --check");
  // The numbers in a text are as a rule counts and answers, which are right or wrong.
  const bool is_measured = flags::is_among(fs::path(gate.output).extension().string(), {".png", ".npy", ".tensor"});
  if (!gate.output.empty() && !gate.limits_error())
    gate.set(is_measured ? flags::Limit{"psnr", false, kDefaultPsnr} : flags::Limit{"max", true, 0});
  if (waits_for_input(program) && gate.bench.empty()) {
    gate.bench = {"-p", request.objective == "decode" ? "0" : "1024",
                  "-n", request.objective == "prefill" ? "0" : "64",
                  "-r", "1"};
  }
  if (!waits_for_input(program) && !gate.bench.empty())
    throw std::runtime_error("--bench goes with a llama-cli or llama-server command");
  return request;
}

double seconds_since(int64_t start_ns) { return static_cast<double>(launch::now_ns() - start_ns) / 1e9; }

}  // namespace

Tuner::Tuner(TuneRequest request, const flags::Registry& registry)
    : request_(with_defaults(std::move(request), registry)),
      program_(flags::program_of(request_.launch.command, registry)),
      runner_(request_.settings, request_.gate),
      bench_(waits_for_input(program_) ? std::optional(LlamaBench(request_.launch, runner_.target(), registry))
                                       : std::nullopt),
      space_(request_.launch,
             request_.tries.empty()
                 ? propose(request_.launch, request_.objective, runner_.target(), bench_ ? &*bench_ : nullptr, registry)
                 : request_.tries,
             runner_.target().is_local() ? flags::process_environment() : flags::Variables(), registry),
      journal_(journal_folder(identity())) {
  const bool is_local = runner_.target().is_local();
  std::set<std::string> known;
  for (const flags::Problem& problem : flags::check_launch(request_.launch, {}, is_local, registry))
    known.insert(problem.text);
  for (size_t i = 0; i < space_.dimensions().size(); ++i) {
    const auto& [name, values] = space_.dimensions()[i];
    if (bench_ && !bench_->can_measure(name))
      throw std::runtime_error(
          fmt::format("llama-bench has nothing like {}, so it cannot be tuned for {}", name, program_));
    flags::Words shown;
    for (size_t value = 0; value < values.size(); ++value) {
      const Value& text = values[value];
      shown.push_back(!text ? "unset" : text->empty() && flags::is_switch(name) ? "given" : flags::shell_word(*text));
      Candidate candidate = space_.baseline();
      candidate[i] = value;
      for (const flags::Problem& problem :
           flags::check_launch(space_.launch_of(space_.settle(candidate, i)), {}, is_local, registry)) {
        if (known.insert(problem.text).second) request_.tell("warning: " + problem.text);
      }
    }
    request_.tell(
        fmt::format("trying {}: {} (now), {}", name, shown[0], fmt::join(shown.begin() + 1, shown.end(), ", ")));
  }
  if (bench_) request_.tell("measuring with " + flags::shell_words(measured_launch(space_.baseline()).command));
  if (const std::string warning = bench_ ? bench_->warning_for(request_.launch) : ""; !warning.empty())
    request_.tell(warning);
  if (request_.restarts) journal_.remove();
  if (journal_.size() > 0)
    request_.tell(fmt::format("resuming after {} runs; --restart would discard them", journal_.size()));
}

std::string Tuner::identity() const {
  flags::Preset start = space_.preset_of(space_.baseline());
  start.gate = request_.gate;
  std::string text = fmt::format("{} {} {} {} {}", start.to_toml(), request_.objective, request_.compares_text,
                                 flags::shell_words(request_.settings.prefix), request_.settings.directory);
  for (const auto& [name, values] : space_.dimensions()) {
    for (const Value& value : values)
      text += fmt::format(" {}={}", name, value ? flags::shell_word(*value) : "<unset>");
  }
  return text;
}

std::string Tuner::reference_path() const {
  return request_.gate.reference.empty()
             ? journal_.folder() + "/reference" + fs::path(request_.gate.output).extension().string()
             : request_.gate.reference;
}

bool Tuner::baseline_falls_back() const { return fs::exists(journal_.folder() + "/fallback"); }

flags::Limit Tuner::figure(double cost) const {
  const bool is_rate = flags::is_among(request_.objective, {"decode", "prefill"}) &&
                       !fs::path(program_).filename().string().starts_with("whisper");
  return {request_.objective, !is_rate, is_rate ? 1e9 / cost : cost};
}

int64_t Tuner::timeout_ns() const {
  const double seconds = longest_baseline_seconds_ > 0
                             ? kTimeoutInBaselines * longest_baseline_seconds_ + kTimeoutSlackSeconds
                             : request_.budget_seconds;
  return static_cast<int64_t>(seconds * 1e9);
}

flags::Launch Tuner::measured_launch(const Candidate& candidate) const {
  const flags::Launch launch = space_.launch_of(candidate);
  return bench_ ? bench_->translate(launch, request_.gate.bench, request_.objective == "prefill") : launch;
}

// The first text is the baseline's, and becomes the reference.
std::string Tuner::check_text(const std::string& text) {
  const std::string path = journal_.folder() + "/text";
  if (!fs::exists(path)) flags::write_file(path, text);
  return read_log(path) == text ? "" : "its text differs from the baseline's";
}

// A baseline that falls back, as a GPU build does on a machine without one, is still what there is to improve on.
void Tuner::excuse_the_baselines_fallbacks(const Candidate& candidate, Measurement& run) {
  const auto failure = std::ranges::find(run.failures, "fallback", &Failure::id);
  if (failure == run.failures.end()) return;
  const std::string path = journal_.folder() + "/fallback";
  if (candidate == space_.baseline()) {
    if (!baseline_falls_back())
      request_.tell("warning: candidates may do as the baseline does, and it has a " + failure->text);
    flags::write_file(path, fmt::format("{}\n", fmt::join(run.fallbacks, "\n")));
  }
  if (!baseline_falls_back()) return;
  for (const std::string& known : flags::split(read_log(path), '\n')) run.fallbacks.erase(known);
  if (run.fallbacks.empty()) {
    run.failures.erase(failure);
  } else {
    failure->text = "a backend fallback that the baseline has not: " + *run.fallbacks.begin();
  }
}

// Limits on speed are what the search is for; one on memory rules a candidate out.
std::string Tuner::why_too_large(const Candidate& candidate, std::optional<int64_t> peak_bytes) const {
  for (const flags::Limit& limit : request_.gate.limits) {
    const auto bytes = static_cast<double>(peak_bytes.value_or(0));
    if (limit.quantity() == flags::Quantity::kBytes && !limit.admits(bytes) && candidate != space_.baseline())
      return fmt::format("its peak memory is {}, over the limit", format_amount(bytes, limit.quantity()));
  }
  return "";
}

Trial Tuner::measure(const Candidate& candidate) {
  const flags::Launch launch = measured_launch(candidate);
  const bool records = runner_.needs_recorder(request_.objective, bench_ ? "llama-bench" : program_);
  Measurement run = runner_.measure(launch, fmt::format("run {}", runs_), timeout_ns(), records);
  excuse_the_baselines_fallbacks(candidate, run);
  if (!run.failures.empty()) return {0, run.failures[0].text};
  if (!run.output.empty() && !fs::exists(reference_path())) {
    fs::copy_file(run.output, reference_path());
    runner_.set_reference(reference_path());
  }
  const std::string text_failure = request_.compares_text && !bench_ ? check_text(run.text) : "";
  if (!text_failure.empty()) return {0, text_failure};
  if (std::string excess = why_too_large(candidate, run.peak_resident_bytes); !excess.empty()) return {0, excess};
  const flags::Limit objective = figure(1);
  const std::optional<double> value = run.value_for(objective);
  if (!value) return {0, run.why_missing(objective)};
  if (*value <= 0) return {0, request_.objective + " takes too little time to measure"};
  return {objective.is_maximum ? *value : 1e9 / *value, ""};
}

Trial Tuner::verify(const Candidate& candidate) {
  const auto run_at_full_context = [&](const Candidate& which) {
    constexpr int64_t kAllocatingNs = 120 * kSecondNs;
    Job job{bench_->at_full_context(space_.launch_of(which)), timeout_ns() + kAllocatingNs};
    job.measures_memory = runner_.limits_memory();
    return runner_.target().execute(job);
  };
  if (request_.compares_text && !fs::exists(journal_.folder() + "/text"))
    check_text(run_at_full_context(space_.baseline()).output);
  const Execution run = run_at_full_context(candidate);
  const std::string excess = why_too_large(candidate, run.peak_resident_bytes);
  if (!excess.empty()) return {0, "at the full context " + excess};
  if (!run.failure_id.empty())
    return {0, fmt::format("at the full context {}; its last line was: {}", run.failure, last_line(run.errors))};
  return {1, request_.compares_text ? check_text(run.output) : ""};
}

Trial Tuner::recall_or(const Candidate& candidate, const std::string& turn, const std::function<Trial()>& run) {
  ++runs_;
  std::optional<Trial> trial = journal_.find(candidate, turn);
  if (!trial) {
    const int64_t start_ns = launch::now_ns();
    trial = run();
    trial->seconds = seconds_since(start_ns);
    // A baseline that fails ends the search, and should be tried again once the cause is gone.
    if (trial->failure.empty() || candidate != space_.baseline()) journal_.add(candidate, turn, *trial);
    const flags::Limit value = figure(trial->cost);
    const std::string outcome = !trial->failure.empty()  ? "discarded: " + trial->failure
                                : turn == "full context" ? "fits"
                                                         : format_amount(value.value, value.quantity());
    request_.tell(fmt::format("[{:.0f} of {:.0f} s] {}: {}: {}", spent_seconds_ + trial->seconds,
                              request_.budget_seconds, turn.starts_with("confirming") ? "confirming" : turn,
                              space_.describe(candidate), outcome));
  }
  spent_seconds_ += trial->seconds;
  if (candidate == space_.baseline()) longest_baseline_seconds_ = std::max(longest_baseline_seconds_, trial->seconds);
  return *trial;
}

SearchResult Tuner::run() {
  journal_.create();
  if (!request_.gate.output.empty() && fs::exists(reference_path())) runner_.set_reference(reference_path());
  SearchProblem problem{
      {}, space_.baseline(), request_.budget_seconds, [&](const Candidate& candidate, const std::string& turn) {
        return recall_or(candidate, turn, [&] { return measure(candidate); });
      }};
  for (const Dimension& dimension : space_.dimensions()) problem.value_counts.push_back(dimension.values.size());
  problem.settle = [&](const Candidate& candidate, size_t changed) { return space_.settle(candidate, changed); };
  if (bench_)
    problem.verify = [&](const Candidate& candidate) {
      return recall_or(candidate, "full context", [&] { return verify(candidate); });
    };
  try {
    return search(problem);
  } catch (const launch::StartError& error) {
    throw launch::StartError(fmt::format("{}; run the same command to resume from {}", error.what(), journal_.folder()),
                             error.status);
  } catch (const std::runtime_error&) {
    if (journal_.size() <= 1) journal_.remove();
    throw;
  }
}

}  // namespace opscope::tune
