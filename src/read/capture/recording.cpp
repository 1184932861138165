#include "read/capture/recording.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <set>

#include "base/error.h"
#include "capture/chunk.h"
#include "privacy/redact.h"

namespace opscope::read {
namespace {

using namespace capture;

constexpr int64_t kMaxClockNs = int64_t{1} << 60;

std::string signal_name(int number) {
  constexpr std::array kNames = {"",       "SIGHUP",  "SIGINT",  "SIGQUIT", "SIGILL",  "SIGTRAP", "SIGABRT", "SIGBUS",
                                 "SIGFPE", "SIGKILL", "SIGUSR1", "SIGSEGV", "SIGUSR2", "SIGPIPE", "SIGALRM", "SIGTERM"};
  const auto index = static_cast<size_t>(number);
  return index < kNames.size() ? kNames[index] : fmt::format("signal {}", number);
}

int64_t to_count(uint64_t value) { return static_cast<int64_t>(std::min(value, uint64_t{1} << 50)); }

class Sorter {
 public:
  Sorter(Recording& recording, model::Run& run) : recording_(recording), run_(run) {}

  void add_chunk(Bytes records) {
    has_info_ = false;
    const bool sound =
        for_each_record(RecordSet<ChunkInfo, Piece, Property, Usage, ProcessEnd, RunEnd, WindowBegin, WindowEnd>(),
                        records, [&](const auto& record) {
                          if (has_info_ || record.kTag == Tag::kChunkInfo) take(record);
                        });
    if (!sound) run_.count_lost("malformed_records", 1);
  }

  void finish() {
    redact_older_commands();
    recording_.is_window = opened_ns_ || kept_from_ns_;
    first_ns_ = std::max({first_ns_, opened_ns_.value_or(0), kept_from_ns_.value_or(0)});
    if (closed_ns_ && recording_.is_window) last_ns_ = *closed_ns_;
    if (closed_ns_ && !recording_.is_window)
      run_.add_note("window-missed",
                    "The program did no work in the time that --delay and --duration leave, so nothing was recorded.");
    if (kept_from_ns_) run_.add_note("trimmed", "Only the newest part of the run was kept.");
    for (RecordedProcess& process : recording_.processes) {
      const ChunkInfo& last = process.last_chunk;
      const auto span_ns = static_cast<double>(std::max<int64_t>(last.now_ns - last.origin_ns, 0));
      process.clock = {last.origin_ns - first_ns_, span_ns / static_cast<double>(std::max<Ticks>(last.now_ticks, 1))};
      process.last_seen_ns = std::min(last.now_ns, last_ns_) - first_ns_;
      for (model::Usage& usage : run_.processes[process.index].usage)
        usage.time_ns = std::max<int64_t>(usage.time_ns - first_ns_, 0);
      std::ranges::copy(launcher_variables_, std::back_inserter(run_.processes[process.index].variables));
      run_.count_lost("dropped_records", to_count(last.dropped_records));
    }
    run_.wall_ns = std::max<int64_t>(last_ns_ - first_ns_, 0);
    if (run_.command.empty() && !run_.processes.empty()) run_.command = run_.processes.front().command;
    run_.why_incomplete = why_incomplete();
  }

 private:
  static constexpr uint32_t kLauncher = UINT32_MAX;

  // Before the list of what may be stored, a capture could hold a key that followed a switch, or a one-word prompt.
  void redact_older_commands() {
    const privacy::Redactor redactor;
    const auto redact = [&](std::vector<std::string>& command, std::vector<std::string>& variables) {
      command = redactor.command(command);
      for (std::string& variable : variables) variable = redactor.variable(variable);
    };
    if (!redacted_.contains(kLauncher)) redact(run_.command, launcher_variables_);
    for (const RecordedProcess& recorded : recording_.processes) {
      model::Process& process = run_.processes[recorded.index];
      if (!redacted_.contains(recorded.index)) redact(process.command, process.variables);
    }
  }

  void take(ChunkInfo info) {
    info.origin_ns = std::clamp<int64_t>(info.origin_ns, 0, kMaxClockNs);
    info.now_ns = std::clamp<int64_t>(info.now_ns, 0, kMaxClockNs);
    first_ns_ = std::min(first_ns_, info.origin_ns);
    last_ns_ = std::max(last_ns_, info.now_ns);
    process_ = nullptr;
    has_info_ = true;
    launched_ = launched_ || info.process_key == kLauncherKey;
    if (info.process_key == kLauncherKey) return;

    const auto [entry, is_new] = index_of_key_.try_emplace(info.process_key, recording_.processes.size());
    if (is_new) {
      recording_.processes.emplace_back().index = static_cast<uint32_t>(run_.processes.size());
      run_.processes.emplace_back().pid = info.pid;
    }
    process_ = &recording_.processes[entry->second];
    const uint32_t expected = is_new ? (kept_from_ns_ ? info.sequence : 0) : process_->last_chunk.sequence + 1;
    // A chunk that was seen before, as in a file joined to a copy of itself, must not count twice.
    has_info_ = info.sequence >= expected;
    if (!has_info_) return;
    run_.count_lost("missing_chunks", info.sequence - expected);
    process_->gaps += info.sequence > expected ? 1 : 0;
    process_->last_chunk = info;
    // Every segment repeats the process's properties.
    describe_process_ = run_.processes[process_->index].command.empty();
    run_.processes[process_->index].ended = false;
  }

  void take(const Piece& piece) {
    if (!process_ || piece.kind > StreamKind::kApi) return;
    auto& streams = piece.kind == StreamKind::kEvents   ? process_->events
                    : piece.kind == StreamKind::kLeader ? process_->leaders
                    : piece.kind == StreamKind::kApi    ? process_->api_calls
                                                        : process_->workers;
    RecordedStream& stream = streams[piece.lane];
    stream.pieces.push_back({piece.bytes, piece.base_ticks, stream.gaps_seen != process_->gaps});
    stream.gaps_seen = process_->gaps;
  }

  void take(const Property& fact) {
    if (process_ && !describe_process_) return;
    const std::string value(fact.value);
    model::Process* process = process_ ? &run_.processes[process_->index] : nullptr;
    if (fact.key == property::kArgument) (process ? process->command : run_.command).push_back(value);
    if (fact.key == property::kVariable && process) process->variables.push_back(value);
    // Each process stores the runtimes' variables itself. Only the launcher knows those of a user's registry.
    if (fact.key == property::kVariable && !process && !privacy::is_runtime_variable(value))
      launcher_variables_.push_back(value);
    if (fact.key == property::kRedaction) redacted_.insert(process ? process_->index : kLauncher);
    if (fact.key == property::kVersion) run_.versions["opscope"] = value;
    if (fact.key == property::kCpu) run_.cpu = value;
    if (fact.key == property::kCores) run_.cores = to_count(std::strtoull(value.c_str(), nullptr, 10));
    if (fact.key == property::kMemoryBytes) run_.memory_bytes = to_count(std::strtoull(value.c_str(), nullptr, 10));
    if (fact.key == property::kExperiment) run_.experiments.insert(value);
    if (fact.key != property::kRoof) return;
    if (const auto roof = model::parse_roof(value)) run_.roofs.push_back(*roof);
  }

  void take(const Usage& usage) {
    if (!process_) return;
    run_.processes[process_->index].usage.push_back(
        {process_->last_chunk.now_ns, to_count(usage.cpu_us) * 1000, to_count(usage.minor_faults),
         to_count(usage.major_faults), to_count(usage.preemptions), to_count(usage.peak_resident_kib) * 1024});
  }

  void take(const ProcessEnd& end) {
    if (!process_) return;
    run_.processes[process_->index].ended = true;
    process_->exit_status = end.status;
  }

  void take(const WindowBegin& begin) {
    const int64_t ns = std::clamp<int64_t>(begin.ns, 0, kMaxClockNs);
    if (process_) opened_ns_ = std::min(opened_ns_.value_or(ns), ns);
    if (!process_) kept_from_ns_ = ns;
  }

  void take(const WindowEnd& /*end*/) {
    if (!process_) return;
    closed_.insert(process_->index);
    // A process that started after the window had closed says so only as it ends.
    if (!closed_ns_ || !process_->events.empty()) closed_ns_ = process_->last_chunk.now_ns;
  }

  void take(const RunEnd& end) {
    end_ = end;
    run_.exit_status = end.killed_by != 0 ? 128 + (end.killed_by & 0x7F) : end.status;
  }

  std::string why_incomplete() const {
    const auto is_done = [&](const RecordedProcess& it) {
      return closed_.contains(it.index) || run_.processes[it.index].ended;
    };
    if (!closed_.empty() && std::ranges::all_of(recording_.processes, is_done)) return "";
    if (end_ && end_->killed_by != 0) return "the program was killed by " + signal_name(end_->killed_by);
    if (end_ && end_->interrupted_by != 0) return "the program was interrupted by " + signal_name(end_->interrupted_by);
    for (const RecordedProcess& recorded : recording_.processes) {
      const model::Process& process = run_.processes[recorded.index];
      if (!process.ended) return fmt::format("the recording of process {} stops before its end", process.pid);
      // How llama.cpp leaves on Ctrl-C.
      if (recorded.exit_status == 130) return "the program was interrupted by SIGINT";
    }
    if (launched_ && !end_ && recording_.processes.empty()) return "the capture stops before the program's end";
    return "";
  }

  Recording& recording_;
  model::Run& run_;
  std::map<uint64_t, size_t> index_of_key_;
  std::vector<std::string> launcher_variables_;
  RecordedProcess* process_ = nullptr;
  std::optional<RunEnd> end_;
  int64_t first_ns_ = kMaxClockNs;
  int64_t last_ns_ = 0;
  std::optional<int64_t> opened_ns_;
  std::optional<int64_t> closed_ns_;
  std::optional<int64_t> kept_from_ns_;
  std::set<uint32_t> redacted_;  // the processes that have stored only what may be
  std::set<uint32_t> closed_;    // the processes whose window has
  bool has_info_ = false;
  bool describe_process_ = false;
  bool launched_ = false;
};

}  // namespace

Recording split_into_streams(Bytes file, model::Run& run, const Progress& progress) {
  Recording recording;
  Sorter sorter(recording, run);
  ChunkScanner scanner(file);
  while (auto records = scanner.next()) {
    sorter.add_chunk(recording.chunks.emplace_back(std::move(*records)));
    progress(static_cast<double>(scanner.offset()) / static_cast<double>(file.size()));
  }
  const std::string newer = fmt::format("format version {}, and this opscope reads version {}; update opscope",
                                        scanner.newer_version(), kFormatVersion);
  if (recording.chunks.empty()) {
    throw base::broken_input(scanner.newer_version() ? "the capture has " + newer
                             : scanner.cut_short()
                                 ? "the capture is cut short within its first chunk; copy it again"
                                 : "no chunk of the capture passes its checksum; copy it again, in binary mode");
  }
  sorter.finish();
  if (scanner.newer_version()) run.add_note("newer-format", "Part of the capture was skipped: it has " + newer + ".");
  run.count_lost("unreadable_bytes", static_cast<int64_t>(scanner.unreadable_bytes()));
  if (scanner.unreadable_bytes() > 0) {
    run.why_incomplete = scanner.cut_short() ? "the file is cut short" : "part of the file is damaged";
  } else if (run.why_incomplete.empty() && run.lost.contains("missing_chunks")) {
    run.why_incomplete = "part of the file is missing";
  }
  return recording;
}

}  // namespace opscope::read
