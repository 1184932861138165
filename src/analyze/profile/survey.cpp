#include "analyze/profile/survey.h"

#include <fmt/format.h>

#include "analyze/naming/program.h"

namespace opscope::analyze {
namespace {

// One an eighth of a second, so all of the first hour.
constexpr size_t kMostReadings = 32'768;

void add_once(std::vector<std::string>& list, const std::string& item) {
  if (std::ranges::count(list, item) == 0) list.push_back(item);
}

}  // namespace

void Survey::add(const Selection& selection) {
  const model::Trace& trace = selection.trace;
  has_spans = has_spans || !trace.spans.empty();
  has_calls = has_calls || !trace.calls.empty();
  has_ops = has_ops || !trace.ops.empty();
  has_thread_times = has_thread_times || !trace.thread_times.empty();
  has_queueing = has_queueing || !trace.queueing.empty();
  ops_nest = ops_nest || trace.ops_nest;
  kernel_calls += trace.kernel_calls.size();
  kernel_runs += trace.kernel_runs.size();
  for (const model::Span& run : trace.kernel_runs) kernel_ns += static_cast<double>(run.duration_ns);
  std::vector<bool> is_benchmark;
  for (const model::Process& process : trace.run.processes) is_benchmark.push_back(Program(process).is_llama_bench());
  for (const Step& step : selection.timeline.steps) {
    if (!step.is_own) continue;
    has_steps = true;
    has_tokens = has_tokens || step.computed_tokens;
    has_depths = has_depths || step.depth;
    if (!step.marked && step.phase.kind() == Phase::kOther) add_once(other_phases, step.phase.name());
    if (step.context != model::kNone && is_benchmark[trace.contexts[step.context].process])
      tests_[selection.timeline.number_of(step.context)].add(step);
  }
  std::set<model::StringId> marked;
  for (const model::Scope& scope : trace.scopes) {
    if (scope.kind == model::ScopeKind::kPhase && marked.insert(scope.name).second)
      other_phases.push_back(trace.strings[scope.name]);
  }
  add_spans(selection);
  add_readings(trace);
}

void Survey::add_spans(const Selection& selection) {
  const model::Trace& trace = selection.trace;
  std::set<model::StringId> seen_through;
  for (uint32_t index = 0; index < trace.spans.size(); ++index) {
    const model::Span& span = trace.spans[index];
    if (!selection.owns(index)) continue;
    if (span.kind == model::SpanKind::kGraph) graph_ns += static_cast<double>(span.duration_ns);
    if (span.kind == model::SpanKind::kTask) {
      has_tasks = true;
      if (trace.name_of(span) == model::task::kOwnSetUp) own_set_up_ns += static_cast<double>(span.duration_ns);
    }
    if (span.kind != model::SpanKind::kSplit) continue;
    const model::Split& split = trace.splits[span.split()];
    ++splits;
    most_threads = std::max(most_threads, split.threads);
    if (split.on_device) add_once(device_backends, trace.strings[split.backend]);
    if (!split.has_parallel_ops || !seen_through.insert(split.backend).second) continue;
    for (const model::Span& op : trace.ops_of(split))
      add_once(device_backends, trace.strings[trace.groups[op.group()].backend]);
  }
}

// Only time within splits counts as wanted: a server that waits for requests wants no core. A split may reach across
// the border of a piece, so this takes each piece's own time of all splits, rather than all time of its own splits.
void Survey::add_readings(const model::Trace& trace) {
  std::map<uint32_t, std::vector<model::Usage>> usage;
  for (const model::Usage& reading : trace.usage) usage[reading.process].push_back(reading);
  std::map<uint32_t, std::vector<double>> wanted_ns;  // before each reading, and after the last
  for (const model::Split& split : trace.splits) {
    if (split.on_device || split.threads == 0) continue;
    const model::Span& span = trace.spans[split.span];
    const model::ProcessId process = trace.tracks[span.track].process;
    const std::vector<model::Usage>& readings = usage[process];
    std::vector<double>& wanted = wanted_ns.try_emplace(process, readings.size() + 1).first->second;
    const model::TimeRange own = trace.own_time_of(process);
    int64_t now_ns = std::max(span.start_ns, own.from_ns);
    const int64_t end_ns = std::min(span.end_ns(), own.until_ns);
    for (auto next = std::ranges::upper_bound(readings, now_ns, {}, &model::Usage::time_ns); now_ns < end_ns; ++next) {
      const int64_t until_ns = next == readings.end() ? end_ns : std::min(next->time_ns, end_ns);
      wanted[static_cast<size_t>(next - readings.begin())] += static_cast<double>(until_ns - now_ns) * split.threads;
      now_ns = until_ns;
      if (next == readings.end()) break;
    }
  }
  for (const auto& [process, readings] : usage) {
    Readings& kept = readings_[process];
    const std::vector<double>& wanted = wanted_ns.try_emplace(process, readings.size() + 1).first->second;
    for (size_t i = 0; i < readings.size(); ++i)
      kept.sample.add(kept.last = {readings[i], kept.wanted_cpu_ns += wanted[i]});
    kept.wanted_cpu_ns += wanted.back();
    kept.sample.limit_to(kMostReadings);
  }
}

std::vector<Reading> Survey::readings_of(model::ProcessId process) const {
  const auto found = readings_.find(process);
  if (found == readings_.end()) return {};
  std::vector<Reading> readings = found->second.sample.items();
  if (found->second.sample.count() > readings.size()) readings.push_back(found->second.last);
  return readings;
}

int64_t Survey::peak_resident_bytes() const {
  int64_t bytes = 0;
  for (const auto& [process, readings] : readings_) bytes = std::max(bytes, readings.last.usage.peak_resident_bytes);
  return bytes;
}

void Survey::Test::add(const Step& step) {
  if (step.phase != Phase::kPrefill && step.phase != Phase::kDecode) return;
  has_ended = has_ended || (start_depth && step.depth.value_or(0) <= *start_depth);
  if (has_ended) return;
  start_depth = start_depth.value_or(step.depth.value_or(0));
  (step.phase == Phase::kPrefill ? prompt : generated) += step.tokens.value_or(0);
}

std::string Survey::test_of(uint32_t context_number) const {
  const auto found = tests_.find(context_number);
  if (found == tests_.end()) return "";
  const Test& test = found->second;
  std::string name = test.prompt ? fmt::format("pp{}", test.prompt) : "";
  if (test.generated) name += fmt::format("{}tg{}", test.prompt ? "+" : "", test.generated);
  return test.start_depth > 0 ? fmt::format("{} @ d{}", name, *test.start_depth) : name;
}

}  // namespace opscope::analyze
