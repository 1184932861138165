#include "read/capture/events/events.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "model/backend_names.h"
#include "read/capture/events/answers.h"
#include "read/capture/events/contexts.h"

namespace opscope::read {
namespace {

using namespace capture;
using model::kNone;
using model::SpanKind;

using Events =
    RecordSet<Copy, Wait, Task, SplitBegin, SplitEnd, HostOps, HostOpsPassedOver, DeviceSplit, SplitPart, SteppedOps,
              GraphBegin, GraphEnd, CallBegin, CallEnd, BatchSequence, BackendInfo, ThreadInfo, Gap, Note, LibraryInfo,
              DeviceInfo, UnusedInstructions, SequenceMark, OutputRead, TokenShown, Exchange, GraphBatch>;

constexpr std::array kTaskNames = {
    model::task::kSampling,    model::task::kGraphCapture, model::task::kGraphInstantiate, model::task::kGraphUpdate,
    model::task::kGraphLaunch, model::task::kQueueSubmit,  model::task::kDeviceWait,       model::task::kProgramBuild,
    model::task::kOwnSetUp,    model::task::kDrafting};

struct Backend {
  model::StringId name{};
  bool asynchronous = false;
};

class LaneReader {
 public:
  LaneReader(const RecordedProcess& process, uint32_t lane, const GraphIds& graphs, const Contexts& contexts,
             model::Trace& trace, ProcessEvents& out, Answers& answers)
      : process_(process),
        lane_(lane),
        graphs_(graphs),
        contexts_(contexts),
        trace_(trace),
        out_(out),
        answers_(answers) {
    backends_[0] = {trace.strings.intern("CPU"), false};
  }

  void operator()(const ThreadInfo& thread) {
    track_ = find_track(trace_, process_.index, fmt::format("thread {}", thread.tid), false);
  }
  void operator()(const Gap& /*gap*/) {
    close_from(kCallLevel);
    ended_graph_ = kNone;
    batch_ = kNone;
  }
  void operator()(const Note& note) { trace_.run.add_note(note.id, note.text); }
  void operator()(const LibraryInfo& library) {
    std::string& version = trace_.run.versions[std::string(library.name)] = library.version;
    if (!library.commit.empty() && library.commit != "unknown") version += fmt::format(" ({})", library.commit);
  }
  void operator()(const UnusedInstructions& unused) { trace_.run.unused_instructions = unused.names; }
  void operator()(const BackendInfo& info) {
    backends_[info.backend] = {trace_.strings.intern(info.name), info.asynchronous};
  }
  void operator()(const DeviceInfo& info) {
    auto& devices = trace_.run.devices;
    const auto free_bytes = static_cast<int64_t>(info.free_bytes & INT64_MAX);
    const auto known = std::ranges::find(devices, info.backend, &model::Device::backend);
    if (known != devices.end()) {
      known->free_bytes = std::min(known->free_bytes, free_bytes);
      return;
    }
    devices.push_back({std::string(info.backend), std::string(info.description), free_bytes,
                       static_cast<int64_t>(info.total_bytes & INT64_MAX)});
  }

  void operator()(const CallBegin& begin) {
    if (begin.kind > CallKind::kMel) return;
    open(kCallLevel, SpanKind::kCall, begin.time, trace_.calls.size());
    add_batch(static_cast<model::CallKind>(begin.kind), begin.context, begin.time, begin.tokens);
  }
  void operator()(const GraphBatch& batch) {
    const uint32_t graph = open_[kGraphLevel] != kNone ? open_[kGraphLevel] : ended_graph_;
    batch_ = kNone;
    if (graph == kNone || trace_.spans[graph].parent != kNone) return;
    add_batch(model::CallKind::kDecode, batch.context, batch.time, batch.tokens);
    trace_.spans[graph].subject = batch_ + 1;
  }
  void operator()(const BatchSequence& batch) {
    if (batch_ == kNone || batch.tokens <= 0) return;
    trace_.calls[batch_].sequences.push_back({batch.sequence, batch.first_position, batch.tokens, batch.outputs,
                                              batch.first_output, batch.repeated_tokens, batch.unchanged_tokens});
  }
  void operator()(const SequenceMark& mark) { answers_.add(mark); }
  void operator()(const OutputRead& read) { answers_.add(read, lane_); }
  void operator()(const TokenShown& shown) { answers_.add(shown, lane_); }
  void operator()(const Exchange& exchange) {
    const Ticks replied = exchange.arrived + exchange.duration;
    if (replied < process_.own_from || replied >= process_.own_until) return;
    using State = model::Exchange::State;
    const State state = exchange.state == ExchangeState::kOpen     ? State::kOpen
                        : exchange.state == ExchangeState::kCutOff ? State::kCutOff
                                                                   : State::kReplied;
    trace_.exchanges.push_back(
        {process_.index, process_.clock.ns(exchange.arrived), process_.clock.ns(replied), exchange.tokens, state});
  }
  void operator()(const CallEnd& end) {
    if (open_[kCallLevel] != kNone) open_call().failed = end.status != 0;
    close(kCallLevel, end.time);
    batch_ = kNone;
  }

  void operator()(const GraphBegin& begin) {
    close_from(kGraphLevel);
    if (begin.building > 0 && begin.building <= begin.time) {
      add(SpanKind::kTask, begin.time - begin.building, begin.time,
          static_cast<size_t>(trace_.strings.intern(model::task::kGraphBuilding)));
    }
    open(kGraphLevel, SpanKind::kGraph, begin.time, 0);
  }
  void operator()(const GraphEnd& end) {
    ended_graph_ = open_[kGraphLevel];
    close(kGraphLevel, end.time);
  }

  void operator()(const SplitBegin& begin) {
    if (open_[kGraphLevel] == kNone) reopen_ended_graph();
    if (open_[kGraphLevel] == kNone) open(kGraphLevel, SpanKind::kGraph, begin.time, 0);
    open(kSplitLevel, SpanKind::kSplit, begin.time, trace_.splits.size());
    const Backend backend = backend_of(begin.backend);
    model::Split& split = trace_.splits.emplace_back();
    split.span = open_[kSplitLevel];
    split.graph = graph_of(begin.graph);
    split.backend = backend.name;
    split.on_device = backend.asynchronous;
    split_begin_ = begin.time;
    if (!split.on_device) return;
    if (model::is_rpc_server(trace_.strings[backend.name])) unanswered_[backend.name] = begin.backend;
    queue_event_ = out_.queue_events.size();
    out_.queue_events.push_back({split.span, begin.backend, split.backend, std::nullopt});
  }
  void operator()(const HostOps& ops) {
    if (open_[kSplitLevel] == kNone || host_run_) return;
    open_split().threads = ops.threads;
    open_split().samples_threads = ops.samples_threads;
    if (ops.role == SampleRole::kInARow) open_split().role = model::SampleRole::kInARow;
    if (ops.role == SampleRole::kSpread) open_split().role = model::SampleRole::kSpread;
    host_run_ = out_.host_runs.size();
    out_.host_runs.push_back(
        {trace_.spans[open_[kSplitLevel]].subject, lane_, split_begin_, UINT64_MAX, std::nullopt, ops.has_barriers});
  }
  void operator()(const HostOpsPassedOver& passed) {
    if (open_[kSplitLevel] == kNone || host_run_) return;
    open_split().threads = passed.threads;
    open_split().role = model::SampleRole::kPassedOver;
  }
  void operator()(const DeviceSplit& stamped) {
    if (open_[kSplitLevel] == kNone || !open_split().on_device) return;
    open_split().as_device_graph = stamped.as_graph;
    out_.queue_events[queue_event_].stamped = stamped;
  }
  void operator()(const SplitPart& part) {
    if (open_[kSplitLevel] == kNone || !open_split().on_device) return;
    QueueEvent& whole = out_.queue_events[queue_event_];
    model::Span span = trace_.spans[whole.span];
    span.start_ns = process_.clock.ns(part.start);
    span.duration_ns = std::max<int64_t>(process_.clock.ns(part.start + part.duration) - span.start_ns, 0);
    whole.parts.push_back({span, part.backend, backend_of(part.backend).name, graph_of(part.graph), part.is_all_reduce,
                           std::exchange(whole.stamped, std::nullopt)});
  }
  void operator()(const SteppedOps& stepped) {
    if (open_[kSplitLevel] == kNone || !open_split().on_device) return;
    Ticks time = stepped.start;
    for (size_t i = 0; i < std::min(stepped.nodes.size, stepped.durations.size); ++i) {
      const Ticks start = std::exchange(time, time + stepped.durations.items[i]);
      out_.queue_events[queue_event_].steps.push_back({stepped.nodes.items[i], start, time, stepped.wait_cost});
    }
  }
  void operator()(const SplitEnd& end) {
    if (open_[kSplitLevel] == kNone) return;
    open_split().graph = graph_of(end.graph);
    if (host_run_) {
      out_.host_runs[*host_run_].end = end.time;
      out_.host_runs[*host_run_].entries = end.leader_entries;
    }
    host_run_.reset();
    close(kSplitLevel, end.time);
  }

  void operator()(const Copy& copy) {
    if (copy.direction > Direction::kDeviceToDevice) return;
    const bool on_host = copy.direction == Direction::kHostToHost;
    const model::StringId backend =
        copy.queued_on ? backend_of(copy.queued_on).name : trace_.strings.intern(on_host ? "CPU" : copy.buffer);
    const auto server =
        copy.direction == Direction::kDeviceToHost ? unanswered_.extract(backend) : decltype(unanswered_)::node_type();
    const bool awaits_server = server && !copy.queued_on;
    if (awaits_server) (*this)(Wait{copy.start, copy.duration, server.mapped()});
    const Ticks end = copy.start + copy.duration;
    const uint32_t span = add(SpanKind::kCopy, awaits_server ? end : copy.start, end, trace_.copies.size());
    if (awaits_server) trace_.spans[span].method = model::Method::kInferred;
    trace_.copies.push_back({static_cast<model::Direction>(copy.direction), trace_.strings.intern(copy.tensor), backend,
                             static_cast<int64_t>(std::min(copy.bytes, uint64_t{1} << 40))});
    if (copy.direction == Direction::kDeviceToDevice) trace_.copies.back().source = source_of(copy, backend);
    if (copy.queued_on && backend_of(copy.queued_on).asynchronous) {
      out_.queue_events.push_back({span, copy.queued_on, backend, std::nullopt});
    }
  }
  void operator()(const Wait& wait) {
    const model::StringId backend = wait.backend ? backend_of(wait.backend).name : model::StringId::kEmpty;
    if (unanswered_.contains(backend)) return;
    const uint32_t span = add(SpanKind::kWait, wait.start, wait.start + wait.duration, static_cast<size_t>(backend));
    if (wait.backend) out_.queue_events.push_back({span, wait.backend, backend, std::nullopt});
  }
  void operator()(const Task& task) {
    const auto kind = static_cast<size_t>(task.kind);
    if (kind >= kTaskNames.size()) return;
    add(SpanKind::kTask, task.start, task.start + task.duration,
        static_cast<size_t>(trace_.strings.intern(kTaskNames[kind])));
  }

  // What is still open ran until the recording stopped.
  void finish() {
    last_ns_ = std::max(last_ns_, process_.last_seen_ns);
    host_run_.reset();
    close_from(kCallLevel);
    name_copies_of_tensor_split();
  }

 private:
  static constexpr size_t kCallLevel = 0;
  static constexpr size_t kGraphLevel = 1;
  static constexpr size_t kSplitLevel = 2;

  model::Call& open_call() { return trace_.calls[trace_.spans[open_[kCallLevel]].subject]; }
  model::Split& open_split() { return trace_.splits[trace_.spans[open_[kSplitLevel]].subject]; }

  void add_batch(model::CallKind kind, uint64_t context, Ticks time, uint32_t tokens) {
    batch_ = trace_.calls.add({kind, contexts_.find(context, time), tokens, false, {}});
    answers_.add_batch(batch_, time);
  }

  uint32_t graph_of(uint32_t id) const {
    const auto found = graphs_.find(id);
    return found == graphs_.end() ? kNone : found->second;
  }
  Backend backend_of(uint64_t handle) {
    const auto found = backends_.find(handle);
    return found == backends_.end() ? Backend{trace_.strings.intern("unknown"), false} : found->second;
  }

  // ggml names a tensor split's compute buffers `Meta()`, without the devices.
  void name_copies_of_tensor_split() {
    const auto is_tensor_split = [&](const auto& it) { return model::is_tensor_split(trace_.strings[it.second.name]); };
    if (std::ranges::count_if(backends_, is_tensor_split) != 1) return;
    const model::StringId name = std::ranges::find_if(backends_, is_tensor_split)->second.name;
    for (model::Copy& copy : trace_.copies)
      copy.backend = trace_.strings[copy.backend] == "Meta()" ? name : copy.backend;
  }

  // Empty unless it is another device than `destination`. Where the copy names no backend's buffer, it is taken to come
  // from the open graph's previous split.
  model::StringId source_of(const Copy& copy, model::StringId destination) const {
    for (const auto& [handle, backend] : backends_) {
      if (trace_.strings[backend.name] == copy.source_buffer && !copy.source_buffer.empty())
        return backend.name == destination ? model::StringId::kEmpty : backend.name;
    }
    const model::Split* previous = trace_.splits.empty() ? nullptr : &trace_.splits.back();
    const bool is_in_graph = previous && open_[kGraphLevel] != kNone && previous->span > open_[kGraphLevel];
    return is_in_graph && previous->on_device && previous->backend != destination ? previous->backend
                                                                                  : model::StringId::kEmpty;
  }

  uint32_t add(SpanKind kind, Ticks start, Ticks end, size_t subject) {
    if (!track_) track_ = find_track(trace_, process_.index, fmt::format("lane {}", lane_), false);
    model::Span& span = trace_.spans.emplace_back();
    span.start_ns = process_.clock.ns(start);
    span.duration_ns = std::max<int64_t>(process_.clock.ns(end) - span.start_ns, 0);
    span.subject = static_cast<uint32_t>(subject);
    span.track = *track_;
    span.kind = kind;
    for (const uint32_t enclosing : open_) {
      if (enclosing != kNone) span.parent = enclosing;
    }
    last_ns_ = std::max(last_ns_, span.end_ns());
    return static_cast<uint32_t>(trace_.spans.size() - 1);
  }

  void open(size_t level, SpanKind kind, Ticks time, size_t subject) {
    close_from(level);
    open_[level] = add(kind, time, time, subject);
  }
  // The copies and waits since it ended turn out to lie between two of its splits.
  void reopen_ended_graph() {
    if (ended_graph_ == kNone || trace_.spans[ended_graph_].parent != open_[kCallLevel]) return;
    const uint32_t graph = open_[kGraphLevel] = std::exchange(ended_graph_, kNone);
    for (size_t i = trace_.spans.size() - 1; i > graph && trace_.spans[i].parent == open_[kCallLevel]; --i)
      trace_.spans[i].parent = graph;
  }
  void close(size_t level, Ticks time) {
    if (open_[level] == kNone) return;
    last_ns_ = std::max(last_ns_, process_.clock.ns(time));
    close_from(level);
  }
  // A span whose end is missing, through a gap or an exception, ends with the last thing known to have happened.
  void close_from(size_t level) {
    if (host_run_) out_.host_runs[*host_run_].end = out_.host_runs[*host_run_].begin;
    host_run_.reset();
    for (; level < open_.size(); ++level) {
      if (open_[level] == kNone) continue;
      model::Span& span = trace_.spans[std::exchange(open_[level], kNone)];
      span.duration_ns = last_ns_ - span.start_ns;
    }
  }

  const RecordedProcess& process_;
  uint32_t lane_;
  const GraphIds& graphs_;
  const Contexts& contexts_;
  model::Trace& trace_;
  ProcessEvents& out_;
  Answers& answers_;
  model::CallId batch_;  // that BatchSequence records belong to
  std::unordered_map<uint64_t, Backend> backends_;
  // The handles of RPC servers that have been sent a graph, and not yet been asked for a result. A wait for such a
  // backend ends once the graph is sent. It is the copy of the result that waits for the server.
  std::map<model::StringId, uint64_t> unanswered_;
  std::array<uint32_t, 3> open_ = {kNone, kNone, kNone};
  uint32_t ended_graph_ = kNone;
  std::optional<uint16_t> track_;
  std::optional<size_t> host_run_;
  size_t queue_event_ = 0;
  Ticks split_begin_ = 0;
  int64_t last_ns_ = 0;
};

}  // namespace

uint16_t find_track(model::Trace& trace, uint32_t process, std::string_view name, bool on_device) {
  const model::StringId id = trace.strings.intern(name);
  for (size_t i = trace.tracks.size(); i-- > 0;) {
    if (trace.tracks[i].name == id && trace.tracks[i].process == process) return static_cast<uint16_t>(i);
  }
  // Threads past the limit share the last track.
  if (trace.tracks.size() < UINT16_MAX) trace.tracks.push_back({id, process, on_device});
  return static_cast<uint16_t>(trace.tracks.size() - 1);
}

ProcessEvents read_events(const RecordedProcess& process, const GraphIds& graphs, model::Trace& trace) {
  const Contexts contexts(process, trace);
  ProcessEvents events;
  Answers answers;
  for (const auto& [lane, stream] : process.events) {
    LaneReader reader(process, lane, graphs, contexts, trace, events, answers);
    for (const StreamPiece& piece : stream.pieces) {
      if (piece.after_gap) reader(Gap{});
      if (!for_each_record(Events(), piece.bytes, reader) && !piece.is_repeat)
        trace.run.count_lost("malformed_records", 1);
    }
    reader.finish();
  }
  answers.join_to_batches(process, contexts, trace);
  return events;
}

}  // namespace opscope::read
