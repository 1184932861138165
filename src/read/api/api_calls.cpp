#include "read/api/api_calls.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "read/api/amounts.h"
#include "read/api/api_cursor.h"
#include "read/api/memory_ledger.h"
#include "read/api/scope_log.h"
#include "read/capture/events/events.h"

namespace opscope::read {
namespace {

using capture::api::Kind;
using model::kNone;
using model::ScopeKind;
using model::StringId;
using Role = LoggedScope::Role;

struct Thread {
  uint16_t track = 0;
  uint64_t begun = 0;
  uint64_t begun_unseen = 0;  // before a fork, or in a part of the capture that is lost
  ScopeLog::Open open;
};

// A child of a fork inherits nodes and blocks that only its parent has declared.
bool may_be_forked(const model::Run& run, uint32_t process) {
  return std::ranges::count(run.processes, run.processes[process].command, &model::Process::command) > 1 && process > 0;
}

class Replay {
 public:
  Replay(const RecordedProcess& process, model::Trace& trace, ScopeLog& log, NodeTable& nodes)
      : process_(process),
        trace_(trace),
        log_(log),
        nodes_(nodes),
        memory_(trace, process.index),
        ends_may_be_lost_(trace.events.has_gaps || process.gaps > 0 || process.last_chunk.dropped_records > 0),
        has_gaps_(ends_may_be_lost_ || may_be_forked(trace.run, process.index)) {}

  // `thread` is the one that holds the call's lane, which a `kThread` call sets.
  void take(const ApiCall& call, Thread*& thread) {
    if (call.kind == Kind::kThread) return enter(call, thread);
    now_ns_ = process_.clock.ns(call.time);
    if (call.kind == Kind::kShutdown) return count_late_calls(call);
    model::EventLog& events = trace_.events;
    events.first_ns = events.count++ == 0 ? now_ns_ : std::min(events.first_ns, now_ns_);
    events.last_ns = std::max(events.last_ns, now_ns_);
    times_.push_back(call.time);
    if (call.is_end) return end(call, *thread);
    if (begins_scope(call.kind))
      return log_.begin(thread->open, ++thread->begun, scope_of(call, call.kind, 0, thread->track));
    if (call.kind >= Kind::kDeviceTask && call.kind <= Kind::kDeviceCopy) return add_device_work(call, *thread);
    if (call.kind >= Kind::kNode && call.kind <= Kind::kNodeFree) return change_graph(call);
    if (call.kind >= Kind::kHeapAlloc && call.kind <= Kind::kPoolFree) return change_memory(call);
    if (call.kind == Kind::kCounter) add_sample(call);
    if (call.kind == Kind::kForeignEnd) misuse("ends_on_another_thread");
    if (call.kind == Kind::kStop) has_gaps_ = true;
  }

  void finish() {
    const bool cut_off = !trace_.run.processes[process_.index].ended;
    // A process that hangs writes nothing more, so only the launcher knows how long it lived.
    const int64_t death_ns =
        std::max(now_ns_, trace_.run.processes.size() == 1 ? trace_.run.wall_ns : process_.last_seen_ns);
    for (auto& [id, thread] : threads_) {
      if (ends_may_be_lost_) {
        trace_.run.count_lost("ends_of_scopes", std::ssize(thread.open));
        thread.open.clear();
      }
      if (cut_off && !thread.open.empty()) trace_.events.last_ns = std::max(trace_.events.last_ns, death_ns);
      log_.abandon(thread.open, cut_off ? death_ns : now_ns_, cut_off);
    }
    trace_.events.has_gaps |= has_gaps_;
    memory_.finish();
    nodes_.release_all();
  }

 private:
  void misuse(const char* kind, int64_t count = 1) {
    if (count > 0) add_amount(trace_.events.misuse[kind], count);
  }
  // What was not recorded may explain it.
  void misuse_unless_gaps(const char* kind) { misuse(kind, has_gaps_ ? 0 : 1); }

  void enter(const ApiCall& call, Thread*& thread) {
    const auto [entry, is_new] = threads_.try_emplace(call.values[0]);
    thread = &entry->second;
    if (is_new) thread->track = find_track(trace_, process_.index, fmt::format("thread {}", call.values[0]), false);
    // A new thread may have the id of one that has ended.
    if (call.values[1] < thread->begun) log_.abandon(thread->open, now_ns_, false);
    if (call.values[1] != thread->begun) thread->begun = thread->begun_unseen = call.values[1];
  }

  void count_late_calls(const ApiCall& call) {
    misuse("calls_during_shutdown",
           std::ranges::count_if(times_, [&](capture::Ticks time) { return time >= call.values[0]; }));
    misuse("calls_from_signal_handlers", to_amount(call.values[1]));
  }

  StringId name_of(const ApiCall& call, size_t place = 0) {
    if (!call.names[place]) misuse("null_names");
    const StringId name = call.names[place].value_or(StringId::kEmpty);
    return name == StringId::kEmpty ? trace_.strings.intern("(unnamed)") : name;
  }

  uint32_t known_node(uint64_t id) {
    const uint32_t node = nodes_.find(id);
    if (node == kNone) misuse_unless_gaps("uses_of_unknown_nodes");
    return node;
  }

  // The scope's own values start at `first`.
  LoggedScope scope_of(const ApiCall& call, Kind kind, size_t first, uint16_t track) {
    const auto values = std::span(call.values).subspan(first);
    LoggedScope scope;
    scope.role = kind == Kind::kGraph ? Role::kGraph : kind == Kind::kKernel ? Role::kKernel : Role::kPlain;
    if (kind == Kind::kPhase) scope.kind = ScopeKind::kPhase;
    if (kind == Kind::kCopy) scope.kind = ScopeKind::kCopy;
    if (kind == Kind::kLookup) scope.kind = ScopeKind::kJitLookup;
    if (kind == Kind::kCompile) scope.kind = ScopeKind::kJitCompile;
    if (kind == Kind::kCopy) scope.direction = static_cast<model::Direction>(values[1] % 4);
    if (kind != Kind::kGraph) scope.name = name_of(call);
    scope.dtype = call.names[1].value_or(StringId::kEmpty);
    scope.track = track;
    scope.start_ns = now_ns_;
    scope.bytes = to_amount(values[kind == Kind::kKernel ? 2 : 0]);
    if (kind != Kind::kKernel) return scope;
    scope.ops = to_amount(values[1]) - 1;
    scope.node = values[0] == 0 ? kNone : known_node(values[0]);
    if (scope.node == kNone) return scope;
    nodes_.note_kernel(scope.node);
    NodeInstance& node = nodes_[scope.node];
    if (node.fused.empty()) ++node.runs;
    if (node.fused.empty()) scope.op_code = node.op_code;
    return scope;
  }

  void end(const ApiCall& call, Thread& thread) {
    const uint64_t number = thread.begun - call.values[0];
    LoggedScope* scope = log_.end(thread.open, number, now_ns_);
    if (!scope) return misuse("ends_without_a_begin", number > thread.begun_unseen || number == 0 ? 1 : 0);
    if (scope->is(ScopeKind::kJitCompile)) scope->bytes = to_amount(call.values[1]);
    if (scope->is(ScopeKind::kJitLookup) && call.values[1] != 0)
      ++(call.values[1] == 1 ? trace_.jit.misses : trace_.jit.hits);
  }

  void add_device_work(const ApiCall& call, const Thread& thread) {
    const int64_t origin_ns = process_.last_chunk.origin_ns - process_.clock.origin_ns;
    const int64_t start_ns = to_amount(call.values[0]) - origin_ns;
    const int64_t end_ns = to_amount(call.values[1]) - origin_ns;
    // The device's clock is only as good as the caller's conversion of it.
    constexpr int64_t kSlackNs = 1'000'000'000;
    if (start_ns < -kSlackNs || end_ns < start_ns || end_ns > process_.last_seen_ns + kSlackNs)
      return misuse("device_spans_with_impossible_times");
    const Kind kind = call.kind == Kind::kDeviceKernel ? Kind::kKernel
                      : call.kind == Kind::kDeviceCopy ? Kind::kCopy
                                                       : Kind::kTask;
    LoggedScope scope =
        scope_of(call, kind, 2, find_track(trace_, process_.index, trace_.strings[name_of(call, 2)], true));
    scope.start_ns = std::max<int64_t>(start_ns, 0);
    scope.end_ns = scope.start_ns + (end_ns - start_ns);
    trace_.run.wall_ns = std::max(trace_.run.wall_ns, scope.end_ns);
    log_.add_finished(thread.open, scope);
  }

  void change_graph(const ApiCall& call) {
    const auto& values = call.values;
    if (call.kind == Kind::kNode) {
      if (nodes_.find(values[0]) != kNone) misuse_unless_gaps("reused_node_ids");
      NodeInstance node;
      node.op = name_of(call);
      node.dtype = call.names[1].value_or(StringId::kEmpty);
      node.op_code = static_cast<uint32_t>(values[1]);
      node.bytes = to_amount(values[2]);
      nodes_.declare(values[0], std::move(node));
      return;
    }
    const uint32_t node = known_node(values[0]);
    if (node == kNone) return;
    if (call.kind == Kind::kNodeFree) nodes_.release(values[0]);
    if (call.kind == Kind::kLabel) {
      nodes_[node].name = call.names[0].value_or(nodes_[node].name);
      if (values[1] != 0) std::ranges::transform(std::span(values).subspan(1), nodes_[node].shape.begin(), to_amount);
    }
    const uint32_t other = call.kind == Kind::kEdge || call.kind == Kind::kFuse ? known_node(values[1]) : kNone;
    if (other == kNone) return;
    if (other == node || (call.kind == Kind::kFuse && !nodes_.fuse(node, other))) return misuse("circular_links");
    if (call.kind == Kind::kEdge) nodes_.link(node, other);
  }

  void change_memory(const ApiCall& call) {
    const uint64_t id = call.values[0];
    const int64_t amount = to_amount(call.values[1]);
    if (call.kind == Kind::kPoolPlan) memory_.plan(id, amount);
    if (call.kind == Kind::kPoolCommit) memory_.commit(now_ns_, id, amount);
    if ((call.kind == Kind::kHeapAlloc && !memory_.allocate(now_ns_, id, amount)) ||
        (call.kind == Kind::kPoolAlloc && !memory_.allocate_in_pool(id, amount, to_amount(call.values[2]))))
      misuse_unless_gaps("reused_block_ids");
    if ((call.kind == Kind::kHeapFree && id != 0 && !memory_.release(now_ns_, id)) ||
        (call.kind == Kind::kPoolFree && !memory_.release_in_pool(id, amount)))
      misuse_unless_gaps("frees_of_unknown_blocks");
  }

  void add_sample(const ApiCall& call) {
    const auto value = std::bit_cast<double>(call.values[0]);
    if (!std::isfinite(value)) return misuse("counter_values_that_are_not_finite");
    std::vector<model::Counter>& counters = trace_.counters;
    const auto [entry, is_new] = counters_.try_emplace(name_of(call), counters.size());
    if (is_new) counters.push_back({entry->first, process_.index, {}});
    counters[entry->second].samples.push_back({now_ns_, value});
  }

  const RecordedProcess& process_;
  model::Trace& trace_;
  ScopeLog& log_;
  NodeTable& nodes_;
  MemoryLedger memory_;
  bool ends_may_be_lost_;
  bool has_gaps_;
  std::map<uint64_t, Thread> threads_;
  std::map<StringId, size_t> counters_;
  std::deque<capture::Ticks> times_;
  int64_t now_ns_ = 0;
};

// In order of time across threads, since one may use what another has declared.
void replay_process(const RecordedProcess& process, model::Trace& trace, Replay& replay) {
  std::vector<std::pair<ApiCursor, Thread*>> lanes;
  for (const auto& [lane, stream] : process.api_calls) lanes.emplace_back(ApiCursor(stream, trace), nullptr);
  std::set<std::pair<capture::Ticks, size_t>> waiting;
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    if (lanes[lane].first.next()) waiting.emplace(lanes[lane].first.call.time, lane);
  }
  while (!waiting.empty()) {
    auto earliest = waiting.extract(waiting.begin());
    auto& [cursor, thread] = lanes[earliest.value().second];
    replay.take(cursor.call, thread);
    if (!cursor.next()) continue;
    earliest.value().first = cursor.call.time;
    waiting.insert(std::move(earliest));
  }
  replay.finish();
}

}  // namespace

void read_api_calls(const Recording& recording, model::Trace& trace) {
  if (std::ranges::all_of(recording.processes, [](const auto& process) { return process.api_calls.empty(); })) return;
  NodeTable nodes;
  ScopeLog log(trace, model::Method::kHostClock);
  for (const RecordedProcess& process : recording.processes) {
    Replay replay(process, trace, log, nodes);
    replay_process(process, trace, replay);
  }
  log.finish(nodes);
}

}  // namespace opscope::read
