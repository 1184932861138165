#include "read/capture/stream/run_facts.h"

#include <fmt/format.h>

#include <utility>

#include "privacy/redact.h"

namespace opscope::read {
namespace {

using namespace capture;

constexpr int64_t kMaxClockNs = int64_t{1} << 60;
constexpr int64_t kLatestUnixMs = int64_t{1} << 46;  // in the year 4199

std::string signal_name(int number) {
  constexpr std::array kNames = {"",       "SIGHUP",  "SIGINT",  "SIGQUIT", "SIGILL",  "SIGTRAP", "SIGABRT", "SIGBUS",
                                 "SIGFPE", "SIGKILL", "SIGUSR1", "SIGSEGV", "SIGUSR2", "SIGPIPE", "SIGALRM", "SIGTERM"};
  const auto index = static_cast<size_t>(number);
  return index < kNames.size() ? kNames[index] : fmt::format("signal {}", number);
}

std::string explain_trimming(int64_t dropped_ns, const model::Run& run) {
  const int64_t seconds = std::max<int64_t>(dropped_ns, 0) / 1'000'000'000;
  return fmt::format(
      "Only the newest part of the run was kept{}. Times and request numbers count from its start, {}:{:02}:{:02} into "
      "the run.",
      run.earlier_totals.empty() ? "" : ", with the totals of the rest, since the capture reached its limit on disk",
      seconds / 3600, seconds / 60 % 60, seconds % 60);
}

int64_t to_count(uint64_t value) { return static_cast<int64_t>(std::min(value, uint64_t{1} << 50)); }

}  // namespace

ProcessChunk RunFacts::add_chunk(Bytes records) {
  is_taken_ = false;
  chunk_ = {};
  const bool sound = for_each_record(
      RecordSet<ChunkInfo, Piece, Property, Usage, ProcessEnd, RunEnd, WindowBegin, WindowEnd, EarlierTotal>(), records,
      [&](const auto& record) {
        // The first record of a chunk, and no other, says whose it is.
        if (is_taken_ != (record.kTag == Tag::kChunkInfo)) take(record);
      });
  if (!sound) run_.count_lost("malformed_records", 1);
  return std::move(chunk_);
}

void RunFacts::note_jump() {
  has_jumped_ = true;
  for (Progress& process : processes_) process.met_since_jump = false;
}

bool RunFacts::has_met_since_jump(uint64_t process_key) const {
  const auto found = process_of_key_.find(process_key);
  return !has_jumped_ || (found != process_of_key_.end() && processes_[found->second].met_since_jump);
}

void RunFacts::note_origin(int64_t origin_ns) {
  first_ns_ = std::min(first_ns_, std::clamp<int64_t>(origin_ns, 0, kMaxClockNs));
}

int64_t RunFacts::zero_ns() {
  if (!zero_ns_)
    zero_ns_ = std::max({std::min(first_ns_, kMaxClockNs), opened_ns_.value_or(0), kept_from_ns_.value_or(0)});
  return *zero_ns_;
}

int64_t RunFacts::wall_ns() { return std::max<int64_t>(last_ns() - zero_ns(), 0); }

Recording RunFacts::describe(int64_t until_ns, bool is_last) {
  Recording recording{run_, {}, {}, is_window(), true, is_last};
  run_.lost.clear();
  model::Run& run = recording.run;
  add_commands(run);
  if (is_last && closed_ns_ && !is_window())
    run.add_note("window-missed",
                 "The program did no work in the time that --delay and --duration leave, so nothing was recorded.");
  if (kept_from_ns_) run.add_note("trimmed", explain_trimming(*kept_from_ns_ - first_ns_, run));
  for (const Progress& progress : processes_) {
    RecordedProcess& process = recording.processes.emplace_back();
    process.index = static_cast<uint32_t>(recording.processes.size() - 1);
    process.last_chunk = progress.last_chunk;
    process.gaps = progress.gaps;
    process.clock = TickClock::of(progress.last_chunk, zero_ns());
    process.last_seen_ns = std::min(progress.last_chunk.now_ns, last_ns()) - zero_ns();
    if (const int64_t unix_ms = progress.last_chunk.now_unix_ms; unix_ms > 0 && unix_ms < kLatestUnixMs)
      run.start_unix_ms = unix_ms - (progress.last_chunk.now_ns - zero_ns()) / 1'000'000;
    if (is_last) run.count_lost("dropped_records", to_count(progress.last_chunk.dropped_records));
  }
  std::erase_if(usage_, [&](model::Usage usage) {
    if (usage.time_ns >= until_ns) return false;
    usage.time_ns = std::max<int64_t>(usage.time_ns - zero_ns(), 0);
    recording.usage.push_back(usage);
    return true;
  });
  std::ranges::stable_sort(recording.usage, {}, &model::Usage::time_ns);
  run.wall_ns = wall_ns();
  if (is_last) run.why_incomplete = why_incomplete();
  return recording;
}

// Before the list of what may be stored, a capture could hold a key that followed a switch, or a one-word prompt.
void RunFacts::add_commands(model::Run& run) const {
  const privacy::Redactor redactor;
  const auto redact = [&](uint32_t owner, std::vector<std::string>& command, std::vector<std::string>& variables) {
    if (redacted_.contains(owner)) return;
    command = redactor.command(command);
    for (std::string& variable : variables) variable = redactor.variable(variable);
  };
  std::vector<std::string> launcher_variables = launcher_variables_;
  redact(kLauncher, run.command, launcher_variables);
  for (model::Process& process : run.processes) {
    redact(run.processes.id_of(process), process.command, process.variables);
    std::ranges::copy(launcher_variables, std::back_inserter(process.variables));
  }
  if (run.command.empty() && !run.processes.empty()) run.command = run.processes.front().command;
}

void RunFacts::take(ChunkInfo info) {
  info.origin_ns = std::clamp<int64_t>(info.origin_ns, 0, kMaxClockNs);
  info.now_ns = std::clamp<int64_t>(info.now_ns, 0, kMaxClockNs);
  note_origin(info.origin_ns);
  last_ns_ = std::max(last_ns_, info.now_ns);
  is_taken_ = true;
  launched_ = launched_ || info.process_key == kLauncherKey;
  if (info.process_key == kLauncherKey) return;

  const bool follows_jump = !has_met_since_jump(info.process_key);
  const auto [entry, is_new] = process_of_key_.try_emplace(info.process_key, run_.processes.next_id());
  if (is_new) {
    if (processes_.empty()) run_.id = info.process_key;
    processes_.emplace_back();
    run_.processes.push_back({.pid = info.pid, .command = {}, .variables = {}, .key = info.process_key});
  }
  Progress& progress = processes_[entry->second];
  const uint32_t expected = is_new ? (kept_from_ns_ ? info.sequence : 0) : progress.last_chunk.sequence + 1;
  // A chunk that was seen before, as in a file joined to a copy of itself, must not count twice.
  is_taken_ = info.sequence >= expected;
  if (!is_taken_) return;
  if (!follows_jump) run_.count_lost("missing_chunks", info.sequence - expected);
  misses_chunks_ = misses_chunks_ || (!follows_jump && info.sequence > expected);
  progress.gaps += info.sequence > expected ? 1 : 0;
  progress.last_chunk = info;
  progress.met_since_jump = true;
  chunk_ = {entry->second, info, progress.gaps, false, {}, has_stacks_};
  // Every segment repeats the process's properties.
  describes_process_ = run_.processes[chunk_.process].command.empty();
  run_.processes[chunk_.process].ended = false;
}

void RunFacts::take(const Piece& piece) {
  if (chunk_.process == model::kNone || piece.kind > StreamKind::kApi) return;
  processes_[chunk_.process].has_events |= piece.kind == StreamKind::kEvents;
  chunk_.pieces.push_back(piece);
}

void RunFacts::take(const Property& fact) {
  model::Process* process = chunk_.process == model::kNone ? nullptr : &run_.processes[chunk_.process];
  if (process && !describes_process_) return;
  const std::string value(fact.value);
  if (fact.key == property::kArgument) (process ? process->command : run_.command).push_back(value);
  if (fact.key == property::kVariable && process) process->variables.push_back(value);
  // Each process stores the runtimes' variables itself. Only the launcher knows those of a user's registry.
  if (fact.key == property::kVariable && !process && !privacy::is_runtime_variable(value))
    launcher_variables_.push_back(value);
  if (fact.key == property::kRedaction) redacted_.insert(process ? uint32_t{chunk_.process} : kLauncher);
  if (fact.key == property::kVersion) run_.versions["opscope"] = value;
  if (const size_t equals = value.find('=');
      equals != std::string::npos && (fact.key == property::kBuild || fact.key == property::kPreload))
    (fact.key == property::kBuild ? run_.builds : run_.preloads)[value.substr(0, equals)] = value.substr(equals + 1);
  if (fact.key == property::kFramework) run_.frameworks.insert(value);
  if (fact.key == property::kSystem) run_.is_from_windows = value == "windows";
  has_stacks_ = has_stacks_ || fact.key == property::kStacks;
  if (fact.key == property::kStacks) run_.has_dense_stacks = value == "dense";
  if (fact.key == property::kCpu) run_.cpu = value;
  if (fact.key == property::kCores) run_.cores = to_count(std::strtoull(value.c_str(), nullptr, 10));
  if (fact.key == property::kMemoryBytes) run_.memory_bytes = to_count(std::strtoull(value.c_str(), nullptr, 10));
  if (fact.key == property::kExperiment) run_.experiments.insert(value);
  if (fact.key != property::kRoof) return;
  if (const auto roof = model::parse_roof(value)) run_.roofs.push_back(*roof);
}

void RunFacts::take(const Usage& usage) {
  if (chunk_.process == model::kNone) return;
  usage_.push_back({chunk_.info.now_ns, to_count(usage.cpu_us) * 1000, to_count(usage.minor_faults),
                    to_count(usage.major_faults), to_count(usage.preemptions), to_count(usage.peak_resident_kib) * 1024,
                    chunk_.process,
                    usage.knows_others ? std::optional(to_count(usage.others_cpu_us) * 1000) : std::nullopt});
}

void RunFacts::take(const ProcessEnd& end) {
  if (chunk_.process == model::kNone) return;
  run_.processes[chunk_.process].ended = chunk_.ends_process = true;
  processes_[chunk_.process].exit_status = end.status;
}

void RunFacts::take(const WindowBegin& begin) {
  const int64_t ns = std::clamp<int64_t>(begin.ns, 0, kMaxClockNs);
  if (chunk_.process == model::kNone) {
    kept_from_ns_ = ns;
  } else {
    opened_ns_ = std::min(opened_ns_.value_or(ns), ns);
  }
}

void RunFacts::take(const WindowEnd& /*end*/) {
  if (chunk_.process == model::kNone) return;
  closed_.insert(chunk_.process);
  // A process that started after the window had closed says so only as it ends.
  if (!closed_ns_ || processes_[chunk_.process].has_events) closed_ns_ = chunk_.info.now_ns;
}

void RunFacts::take(const EarlierTotal& total) {
  // Room for a century of nanoseconds, and for adding to it.
  const auto bounded = [](int64_t value) { return std::clamp<int64_t>(value, 0, INT64_MAX / 2); };
  run_.earlier_totals.push_back({std::string(total.kind), std::string(total.name), std::string(total.backend),
                                 bounded(total.count), bounded(total.tokens), bounded(total.total_ns)});
}

void RunFacts::take(const RunEnd& end) {
  end_ = end;
  run_.exit_status = end.killed_by != 0 ? 128 + (end.killed_by & 0x7F) : end.status;
}

std::string RunFacts::why_incomplete() const {
  const char* otherwise = misses_chunks_ ? "part of the file is missing" : "";
  // A process that was last met before a jump may have ended in the part that was passed over.
  const auto has_ended = [&](uint32_t i) { return run_.processes[i].ended || !processes_[i].met_since_jump; };
  bool all_are_done = !closed_.empty();
  for (uint32_t i = 0; i < processes_.size(); ++i) all_are_done = all_are_done && (closed_.contains(i) || has_ended(i));
  if (all_are_done) return otherwise;
  if (end_ && end_->killed_by != 0) return "the program was killed by " + signal_name(end_->killed_by);
  // That is how a server is stopped.
  const bool obeyed = end_ && end_->status == 0 && std::ranges::any_of(run_.processes, &model::Process::is_server);
  if (end_ && end_->interrupted_by != 0 && !obeyed)
    return "the program was interrupted by " + signal_name(end_->interrupted_by);
  for (uint32_t i = 0; i < processes_.size(); ++i) {
    // Ollama unloads a model by killing its runner.
    if (!has_ended(i) && !(obeyed && run_.processes[i].is_ollama()))
      return fmt::format("the recording of process {} stops before its end", run_.processes[i].pid);
    // How llama.cpp leaves on Ctrl-C.
    if (processes_[i].exit_status == 130) return "the program was interrupted by SIGINT";
  }
  if (launched_ && !end_ && processes_.empty()) return "the capture stops before the program's end";
  return otherwise;
}

}  // namespace opscope::read
