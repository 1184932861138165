#include "tune/run/measurement.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "analyze/findings/findings.h"
#include "analyze/lost_timings.h"
#include "base/text.h"
#include "library/open.h"
#include "model/bench_test.h"

namespace opscope::tune {
namespace {

using model::is_bench_test;

std::string common_name(const std::string& part) {
  const bool is_test = is_bench_test(part) && part.find('+') == std::string::npos;
  if (part == "prompt eval" || (is_test && part.starts_with("pp"))) return "prefill";
  return part == "eval" || (is_test && part.starts_with("tg")) ? "decode" : "";
}

void keep_slowest(PhaseTime& phase, double rate) {
  phase.rate_per_request = std::min(phase.rate_per_request.value_or(rate), rate);
}

std::map<std::string, PhaseTime> logged_phases(const std::vector<model::PhaseTotal>& parts) {
  std::map<std::string, PhaseTime> phases;
  for (const model::PhaseTotal& part : parts) {
    // A total that stands several times is that of several runs, as is all within it.
    const model::PhaseTotal* whole = &part;
    while (whole->role != model::PhaseRole::kWhole && whole->parent != model::kNone) whole = &parts[whole->parent];
    const double runs =
        whole->role == model::PhaseRole::kWhole ? static_cast<double>(std::max<int64_t>(whole->runs, 1)) : 1;
    const PhaseTime time{static_cast<double>(part.total_ns) / runs,
                         static_cast<double>(part.tokens.value_or(0) - part.first_tokens) / runs};
    for (const std::string& name : {part.name, common_name(part.name)}) {
      if (name.empty()) continue;
      PhaseTime& kept = phases[name];
      if (!is_bench_test(part.name)) {
        kept = {kept.total_ns + time.total_ns, kept.tokens + time.tokens};
      } else if (time.total_ns * kept.tokens >= kept.total_ns * time.tokens) {
        kept = time;  // each test must meet a limit, so the slowest stands for all
      }
    }
  }
  // Each of a router's models must meet a limit, too.
  std::map<std::pair<std::string, std::string>, PhaseTime> by_model;
  for (const model::PhaseTotal& part : parts) {
    if (part.settings.empty() || is_bench_test(part.name) || !part.tokens) continue;
    for (const std::string& name : {part.name, common_name(part.name)}) {
      PhaseTime& sum = by_model[{name, part.settings}];
      sum.total_ns += static_cast<double>(part.total_ns);
      sum.tokens += static_cast<double>(*part.tokens - part.first_tokens);
    }
  }
  for (const auto& [key, sum] : by_model) {
    if (!key.first.empty() && sum.tokens > 0 && sum.total_ns > 0)
      keep_slowest(phases[key.first], 1e9 * sum.tokens / sum.total_ns);
  }
  return phases;
}

// A limit on a server's rate is about what one user saw, as in its log, and each of its models must meet it.
void take_request_rates(const analyze::Profile& profile, std::map<std::string, PhaseTime>& phases) {
  for (const auto& [context, totals] : profile.requests.totals) {
    if (!profile.catalog.run.processes[totals.process].is_server()) continue;
    for (const auto& [name, tokens, ns] : {std::tuple("prefill", totals.prompt_tokens, totals.prompts_ns),
                                           std::tuple("decode", totals.later_tokens, totals.generation_ns)}) {
      if (tokens <= 0 || ns <= 0) continue;
      keep_slowest(phases[name], 1e9 * static_cast<double>(tokens) / static_cast<double>(ns));
    }
  }
}

}  // namespace

bool Failure::ends_run() const {
  return base::is_among(id,
                        {"timeout", "died", "exit-status", "unfinished", "unreadable", "lost", "unhealthy", "request"});
}

bool Measurement::finished() const { return std::ranges::none_of(failures, &Failure::ends_run); }

std::optional<double> Measurement::value_for(const flags::Limit& limit) const {
  if (limit.metric == "wall") return wall_ns;
  if (load && (flags::is_load_metric(limit.metric) || (limit.metric == "decode" && !limit.is_maximum)))
    return load->value_of(limit.metric);
  if (limit.quantity() == flags::Quantity::kBytes) return peak_resident_bytes;
  if (limit.quantity() == flags::Quantity::kError)
    return comparison && comparison->errors ? std::optional(comparison->errors->named(limit.metric)) : std::nullopt;
  const auto phase = phases.find(limit.metric);
  if (phase == phases.end()) return std::nullopt;
  const auto& [total_ns, tokens, has_unknown_tokens, rate_per_request] = phase->second;
  if (limit.is_maximum) return total_ns;
  if (has_unknown_tokens || rate_per_request) return has_unknown_tokens ? std::nullopt : rate_per_request;
  return tokens > 0 && total_ns > 0 ? std::optional(tokens * 1e9 / total_ns) : std::nullopt;
}

std::string Measurement::why_missing(const flags::Limit& limit) const {
  if (limit.metric == "wall" || limit.quantity() == flags::Quantity::kBytes ||
      limit.quantity() == flags::Quantity::kError)
    return "it does not tell " + limit.metric;
  if (load && flags::is_load_metric(limit.metric)) return "no answer had more than one token";
  if (phases.contains(limit.metric) && phases.at(limit.metric).has_unknown_tokens)
    return "it does not say how much of each draft was accepted; record it again with this version of opscope";
  if (phases.contains(limit.metric))
    return fmt::format("it counts no tokens in {}; limit its time with a maximum", limit.metric);
  flags::Words names;
  for (const auto& [phase, time] : phases) names.push_back(phase);
  return fmt::format("it has no phase {}{}", limit.metric,
                     names.empty() ? ", nor any other" : fmt::format(", only {}", fmt::join(names, ", ")));
}

void Measurement::take_from(const analyze::Profile& profile, const flags::GateSpec& gate) {
  const auto fail = [&](const std::string& id, std::string reason) {
    if (reason.ends_with('.')) reason.pop_back();
    if (std::ranges::count(failures, id, &Failure::id) == 0) failures.push_back({id, std::move(reason)});
  };
  const model::Run& run = profile.catalog.run;
  const std::vector<model::Caveat> warnings = run.caveats_of(model::Caveat::Kind::kWarning);
  for (const model::Caveat& warning : warnings) {
    if (warning.id == model::warning::kUnfinishedRun) fail("unfinished", "unfinished: " + warning.text);
  }
  if (finished() && !run.why_incomplete.empty()) fail("unfinished", "unfinished: " + run.why_incomplete);
  if (const std::string loss = analyze::lost_timings(run); finished() && !loss.empty()) fail("lost", loss);
  if (finished() && run.exit_status.value_or(0) != 0)
    fail("exit-status", fmt::format("it ended with status {}", *run.exit_status));
  for (const model::Caveat& warning : warnings) {
    if (warning.id == model::warning::kNotFinite && !gate.allow_non_finite) fail("not-finite", warning.text);
  }
  for (const model::Caveat& line : run.caveats) {
    const bool found_no_gpu = line.kind == model::Caveat::Kind::kNoGpu;
    if (!line.is_fallback_line() || (found_no_gpu && !gate.needs_gpu)) continue;
    fallbacks.insert(line.id);
    fell_back_from_device |= !found_no_gpu;
    if (!gate.allow_fallback)
      fail("fallback", fmt::format("backend fallback: the program said `{}`, and carried on", line.text));
  }
  saw_gpu = saw_gpu || std::ranges::any_of(run.devices, [](const model::Device& device) {
              return !base::is_among(device.backend, {"CPU", "BLAS", "ZenDNN"});
            });
  if (!wall_ns && run.wall_ns > 0) wall_ns = run.wall_ns;
  const int64_t peak_bytes = profile.survey.peak_resident_bytes();
  if (!peak_resident_bytes && peak_bytes > 0) peak_resident_bytes = peak_bytes;
  phases.merge(logged_phases(profile.catalog.phase_totals));
  if (!profile.survey.has_spans) return;

  std::map<std::string, PhaseTime> recorded;
  for (const analyze::Stage& stage : profile.stages) {
    PhaseTime& sum = recorded[stage.phase.name()];
    sum.total_ns += static_cast<double>(stage.waited_ns());
    sum.tokens += static_cast<double>(stage.tokens.value_or(0));
    sum.has_unknown_tokens = sum.has_unknown_tokens || stage.has_unknown_tokens();
  }
  take_request_rates(profile, recorded);
  phases.merge(recorded);
  // A phase that the program marks need not hold a graph.
  std::map<std::string, PhaseTime> marked;
  for (const analyze::ScopeSum& scope : profile.scopes.scopes) {
    if (scope.kind == model::ScopeKind::kPhase) marked[scope.name].total_ns += scope.all.total_ns;
  }
  phases.merge(marked);
  for (const table::Finding& finding : analyze::find_findings(profile)) {
    if (finding.id != "cpu-fallback") continue;
    fallbacks.insert("ops that its device does not support");
    fell_back_from_device = true;
    if (!gate.allow_fallback) fail("fallback", "backend fallback: " + finding.text);
  }
}

void Measurement::check_output(const std::string& path, const Output* reference, const flags::GateSpec& gate) {
  output = path;
  try {
    const Output written = read_output(path);
    if (const NonFinite count = count_non_finite(written); count.total() > 0 && !gate.allow_non_finite)
      failures.push_back({"not-finite", fmt::format("{} holds {} NaN and {} infinite values", gate.output, count.nans,
                                                    count.infinities)});
    if (reference) comparison = compare(*reference, written);
  } catch (const std::runtime_error& error) {
    failures.push_back({"output", error.what()});
  }
  if (!comparison) return;
  for (const std::string& reason : broken_limits(*comparison, gate.limits))
    failures.push_back({"output", "against the reference, " + reason});
}

Measurement measure_file(const std::string& path, const flags::GateSpec& gate) {
  Measurement measurement;
  measurement.name = path;
  try {
    const analyze::Profile profile = library::open(path).sum_up();
    // A log does not hold its command, but llama.cpp says this only to one that asks for layers on a GPU.
    flags::GateSpec its_gate = gate;
    for (const model::Caveat& line : profile.catalog.run.caveats)
      its_gate.needs_gpu |= line.is_fallback_line() && base::contains(line.text, "option will be ignored");
    measurement.take_from(profile, its_gate);
  } catch (const std::runtime_error& error) {
    measurement.failures.push_back({"unreadable", error.what()});
  }
  return measurement;
}

}  // namespace opscope::tune
