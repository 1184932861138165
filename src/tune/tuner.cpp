#include "tune/tuner.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "base/whole_file.h"
#include "flags/check.h"
#include "flags/preset_writer.h"
#include "launch/child.h"
#include "os/process.h"
#include "tune/gate/verdict.h"
#include "tune/run/fingerprint.h"
#include "tune/run/kept_folder.h"
#include "tune/search/forecaster.h"
#include "tune/search/proposal.h"

namespace opscope::tune {
namespace {

namespace fs = std::filesystem;

constexpr double kTimeoutInBaselines = 3;
constexpr double kTimeoutSlackSeconds = 5;
// More than any two settings of one server differ by.
constexpr double kHandicap = 1000;

// A candidate must not lose a GPU that the baseline finds. If that finds none either, it is excused as a fallback is.
flags::GateSpec needing_gpu(flags::GateSpec gate) {
  gate.needs_gpu = true;
  return gate;
}

double seconds_since(int64_t start_ns) { return static_cast<double>(launch::now_ns() - start_ns) / 1e9; }

}  // namespace

Tuner::Tuner(TuneRequest request, const flags::Registry& registry)
    : request_(with_defaults(std::move(request), registry)),
      registry_(registry),
      disclosure_(registry),
      program_(flags::program_of(request_.launch.command, registry)),
      runner_(request_.settings, needing_gpu(request_.gate), disclosure_, registry, request_.tell),
      bench_(!request_.gate.bench.empty() ? std::optional(LlamaBench(request_.launch, runner_.target(), registry))
                                          : std::nullopt),
      space_(request_.launch,
             request_.tries.empty() ? propose(request_.launch, request_.objective, request_.gate.load, runner_.target(),
                                              bench_ ? &*bench_ : nullptr, registry)
                                    : request_.tries,
             runner_.target().is_local() ? os::environment() : flags::Variables(), registry),
      journal_(journal_folder(identity())) {
  for (const Dimension& dimension : space_.dimensions()) {
    for (const Value& value : std::span(dimension.values).subspan(1)) disclosure_.allow(value.value_or(""));
  }
  announce_candidates();
  if (request_.restarts) journal_.remove();
  settle_load();
  open_kept_folder_once();
  if (journal_.size() > 0)
    request_.tell(fmt::format("resuming after {} runs; --restart would discard them", journal_.size()));
}

void Tuner::announce_candidates() {
  const bool is_local = runner_.target().is_local();
  std::set<std::string> known;
  for (const flags::Problem& problem : flags::check_launch(request_.launch, {}, is_local, registry_))
    known.insert(problem.text);
  for (size_t i = 0; i < space_.dimensions().size(); ++i) {
    const auto& [name, values] = space_.dimensions()[i];
    if (bench_ && !bench_->can_measure(name))
      throw base::usage_error(
          fmt::format("llama-bench has nothing like {}, so it cannot be tuned for {}", name, program_));
    flags::Words shown;
    for (size_t value = 0; value < values.size(); ++value) {
      const Value& text = values[value];
      shown.push_back(!text ? "unset"
                      : text->empty() && flags::is_switch(name)
                          ? "given"
                          : flags::shell_word(disclosure_.value(program_, name, *text)));
      Candidate candidate = space_.baseline();
      candidate[i] = value;
      for (const flags::Problem& problem :
           flags::check_launch(space_.launch_of(space_.settle(candidate, i)), {}, is_local, registry_)) {
        if (known.insert(problem.text).second) request_.tell("warning: " + problem.text);
      }
    }
    request_.tell(
        fmt::format("trying {}: {} (now), {}", name, shown[0], fmt::join(shown.begin() + 1, shown.end(), ", ")));
  }
  if (bench_)
    request_.tell("measuring with " +
                  flags::shell_words(disclosure_.command(measured_launch(space_.baseline()).command)));
  if (const std::string warning = bench_ ? bench_->warning_for(request_.launch) : ""; !warning.empty())
    request_.tell(warning);
}

// Every candidate gets the same requests, so they must fit the smallest slot that any has.
void Tuner::settle_load() {
  if (!runner_.load()) return;
  double most_slots = 0;
  for (const auto& [name, values] : space_.dimensions()) {
    for (const Value& value :
         base::is_among(name, {"-np", "--parallel", "LLAMA_ARG_N_PARALLEL"}) ? values : std::vector<Value>())
      most_slots = std::max(most_slots, flags::to_number(value.value_or("")).value_or(0));
  }
  const Execution probe = runner_.load()->settle({request_.launch, request_.settings.timeout_ns.value_or(timeout_ns())},
                                                 static_cast<int64_t>(std::min(most_slots, 1e6)));
  if (!probe.failure_id.empty())
    throw base::system_failure(fmt::format("the baseline fails: {}; its last line was: {}", probe.failure,
                                           runner_.quote_last_line(probe.errors, request_.launch)));
  request_.gate.load = runner_.load()->load();
}

// A search that resumes goes on in the folder that it began in.
void Tuner::open_kept_folder_once() {
  const std::string& folder = request_.settings.keep;
  if (!folder.empty() && journal_.fact(Journal::kKeptFolder) != short_digest(fs::absolute(folder).string()))
    open_kept_folder(folder);
}

std::string Tuner::identity() {
  flags::Preset start = space_.preset_of(space_.baseline());
  start.gate = request_.gate;
  const flags::PresetTexts texts = flags::to_toml(start, disclosure_, registry_, "");
  std::string text =
      fmt::format("{} {} {} {} {} {} {}", texts.preset, texts.private_values, request_.objective,
                  request_.compares_text, flags::shell_words(request_.settings.prefix), request_.settings.directory,
                  fingerprint_of(start.launch, disclosure_, runner_.target()));
  if (const std::string& file = request_.gate.load.requests_file; !file.empty())
    text += short_digest(base::read_whole_file(file, kMostRequestFileBytes));
  if (bench_) text += fingerprint_of(measured_launch(space_.baseline()), disclosure_, runner_.target());
  for (const auto& [name, values] : space_.dimensions()) {
    for (const Value& value : values)
      text += fmt::format(" {}={}", name, value ? flags::shell_word(*value) : "<unset>");
  }
  return text;
}

std::string Tuner::reference_path() const {
  return request_.gate.reference.empty() ? journal_.path_of(Journal::kReference) : request_.gate.reference;
}

bool Tuner::baseline_falls_back() const { return journal_.fact(Journal::kNeedsExcuse).has_value(); }

flags::Limit Tuner::figure(double cost) const {
  const bool is_rate = (base::is_among(request_.objective, {"decode", "prefill"}) &&
                        !fs::path(program_).filename().string().starts_with("whisper")) ||
                       (request_.objective == "throughput" && request_.gate.load.is_given());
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
  if (!journal_.fact(Journal::kText)) journal_.set_fact(Journal::kText, short_digest(text));
  return journal_.fact(Journal::kText) == short_digest(text) ? "" : "its text differs from the baseline's";
}

// A baseline that falls back, as a GPU build does on a machine without one, is still what there is to improve on.
void Tuner::excuse_the_baselines_fallbacks(const Candidate& candidate, Measurement& run) {
  const auto failure = std::ranges::find(run.failures, "fallback", &Failure::id);
  if (failure == run.failures.end()) return;
  if (candidate == space_.baseline()) {
    if (!baseline_falls_back() && (run.fell_back_from_device || request_.gate.needs_gpu)) {
      request_.tell("warning: candidates may do as the baseline does, and it has a " + failure->text);
      journal_.set_fact(Journal::kNeedsExcuse, "");
    }
    journal_.set_fact(Journal::kFallbacks, fmt::format("{}\n", fmt::join(run.fallbacks, "\n")));
  }
  if (!journal_.fact(Journal::kFallbacks)) return;
  for (const std::string& known : base::split(journal_.fact(Journal::kFallbacks).value_or(""), '\n'))
    run.fallbacks.erase(known);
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

// Under a load, limits on what the clients see rule a candidate out too, other than one on the objective itself.
std::string Tuner::why_too_slow(const Measurement& run) const {
  for (const flags::Limit& limit : run.load ? request_.gate.limits : std::vector<flags::Limit>()) {
    const bool applies =
        limit.metric != request_.objective && (flags::is_load_metric(limit.metric) || limit.metric == "decode");
    const std::optional<double> value = applies ? run.value_for(limit) : std::nullopt;
    if (value && !limit.admits(*value))
      return fmt::format("its {} is {}, {} the limit of {}", limit.metric, format_amount(*value, limit.quantity()),
                         limit.is_maximum ? "over" : "under", format_amount(limit.value, limit.quantity()));
  }
  return "";
}

// A baseline that breaks a limit must lose to any candidate that meets it, even to a slower one.
Trial Tuner::weigh(const Candidate& candidate, Trial trial) const {
  if (candidate == space_.baseline() && !baseline_excess().empty()) trial.cost *= kHandicap;
  return trial;
}

void Tuner::take_back_handicap(SearchResult& result) const {
  if (baseline_excess().empty()) return;
  const double shift = std::log(kHandicap);
  result.baseline_cost /= kHandicap;
  for (double& log_cost : result.records.at(space_.baseline()).log_costs) log_cost -= shift;
  if (auto& speedup = result.log_speedup)
    speedup = {speedup->value - shift, speedup->low - shift, speedup->high - shift};
}

bool Tuner::can_forecast() {
  return request_.predicts && runner_.target().is_local() && !request_.gate.load.is_given() &&
         base::is_among(request_.objective, {"decode", "prefill"}) && !foreseen_dimensions(space_).empty();
}

Trial Tuner::measure(const Candidate& candidate, bool is_for_forecasts) {
  const flags::Launch launch = measured_launch(candidate);
  const bool records = is_for_forecasts || runner_.needs_recorder(request_.objective, launch.command);
  Measurement run = runner_.measure(launch, fmt::format("run {}", runs_), timeout_ns(), records);
  excuse_the_baselines_fallbacks(candidate, run);
  if (!run.failures.empty()) return {0, run.failures[0].text};
  if (is_for_forecasts && !run.captures.empty())
    fs::copy_file(run.captures[0], journal_.path_of(Journal::kCapture), fs::copy_options::overwrite_existing);
  if (run.saw_gpu) journal_.set_fact(Journal::kGpu, "");
  if (!run.output.empty() && !fs::exists(reference_path())) {
    fs::copy_file(run.output, reference_path());
    runner_.set_reference(reference_path());
  }
  const std::string text_failure = request_.compares_text && !bench_ ? check_text(run.text) : "";
  if (!text_failure.empty()) return {0, text_failure};
  if (std::string excess = why_too_large(candidate, run.peak_resident_bytes); !excess.empty()) return {0, excess};
  const std::string excess = why_too_slow(run);
  if (candidate == space_.baseline() && !journal_.fact(Journal::kExcess)) journal_.set_fact(Journal::kExcess, excess);
  if (candidate != space_.baseline() && !excess.empty()) return {0, excess};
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
  if (request_.compares_text && !journal_.fact(Journal::kText))
    check_text(run_at_full_context(space_.baseline()).output);
  const Execution run = run_at_full_context(candidate);
  const std::string excess = why_too_large(candidate, run.peak_resident_bytes);
  if (!excess.empty()) return {0, "at the full context " + excess};
  if (!run.failure_id.empty())
    return {0, fmt::format("at the full context {}; its last line was: {}", run.failure,
                           runner_.quote_last_line(run.errors, space_.launch_of(candidate)))};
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
  if (!request_.settings.keep.empty())
    journal_.set_fact(Journal::kKeptFolder, short_digest(fs::absolute(request_.settings.keep).string()));
  if (!request_.gate.output.empty() && fs::exists(reference_path())) runner_.set_reference(reference_path());
  SearchProblem problem{
      {}, space_.baseline(), request_.budget_seconds, [&](const Candidate& candidate, const std::string& turn) {
        // The first run only warms up, so the recorder's cost does not matter in it.
        return weigh(candidate,
                     recall_or(candidate, turn, [&] { return measure(candidate, runs_ == 1 && can_forecast()); }));
      }};
  for (const Dimension& dimension : space_.dimensions()) problem.value_counts.push_back(dimension.values.size());
  problem.settle = [&](const Candidate& candidate, size_t changed) { return space_.settle(candidate, changed); };
  if (bench_)
    problem.verify = [&](const Candidate& candidate) {
      return recall_or(candidate, "full context", [&] { return verify(candidate); });
    };
  std::optional<Forecaster> forecaster;
  problem.foreseen_flags = foreseen_dimensions(space_);
  problem.forecast = [&](const Candidate& candidate) {
    const std::string capture = journal_.path_of(Journal::kCapture);
    if (!forecaster && can_forecast() && fs::exists(capture))
      forecaster.emplace(space_, capture, request_.objective, request_.roofs);
    return forecaster ? forecaster->forecast(candidate) : Forecast();
  };
  try {
    SearchResult result = search(problem);
    for (const auto& [candidate, reason] : result.skipped)
      request_.tell(fmt::format("skipped {}: {}", space_.describe(candidate), reason));
    take_back_handicap(result);
    return result;
  } catch (const launch::StartError& error) {
    throw launch::StartError(fmt::format("{}; run the same command to resume from {}", error.what(), journal_.folder()),
                             error.status);
  } catch (const std::runtime_error&) {
    if (journal_.size() <= 1) journal_.remove();
    throw;
  }
}

}  // namespace opscope::tune
