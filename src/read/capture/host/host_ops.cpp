#include "read/capture/host/host_ops.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "read/capture/host/barrier_cursor.h"

namespace opscope::read {
namespace {

using namespace capture;
using model::kNone;

// What a graph's runs have in common: the leader's codes, and the group that each op stands for.
struct Schedule {
  std::vector<uint64_t> codes;
  std::vector<uint32_t> groups;  // one for each code that ends an op; kNone if that did no work
  size_t op_count = 0;           // of those that did
};

bool ends_op(uint64_t code) { return code == barrier_code::kUnnamedOp || code >= barrier_code::kNode; }

// Returns nothing if the codes do not fit the graph.
std::optional<std::vector<uint32_t>> resolve_groups(const model::Graph& graph, const model::Split& split,
                                                    std::span<const uint64_t> codes, bool finished, GroupStore& store) {
  std::vector<uint32_t> groups;
  uint32_t next_node = 0;
  size_t unnamed = 0;
  const auto settle_unnamed = [&](uint32_t end) {
    if (unnamed == 0) return;
    for (auto& nodes : divide_among_ops(graph, next_node, end, std::exchange(unnamed, 0))) {
      groups.push_back(store.intern({split.graph, split.backend, std::move(nodes), {}}));
    }
  };
  for (const uint64_t code : codes) {
    unnamed += code == barrier_code::kUnnamedOp ? 1 : 0;
    if (code < barrier_code::kNode) continue;
    if (code - barrier_code::kNode >= graph.node_count - next_node) return std::nullopt;
    const auto node = static_cast<uint32_t>(next_node + code - barrier_code::kNode);
    settle_unnamed(node);
    groups.push_back(graph.tensors[node].does_work() ? store.intern({split.graph, split.backend, {node}, {}}) : kNone);
    next_node = node + 1;
  }
  // Where a run stopped early, nothing says how far its last unnamed ops reached.
  if (finished) settle_unnamed(graph.node_count);
  groups.resize(groups.size() + unnamed, kNone);
  return groups;
}

class HostOpReader {
 public:
  HostOpReader(const RecordedProcess& process, GroupStore& groups, model::Trace& trace)
      : clock_(process.clock), groups_(groups), trace_(trace) {
    for (const auto& [lane, stream] : process.leaders) leaders_.try_emplace(lane, stream.pieces, true);
    for (const auto& [lane, stream] : process.workers) workers_.emplace_back(stream.pieces, false);
  }

  // Runs must come in order of their start.
  void read(const HostRun& run) {
    model::Split& split = trace_.splits[run.split];
    const Schedule* schedule = split.graph != kNone && take_leader_entries(run) ? find_schedule(run, split) : nullptr;
    if (!schedule) {
      trace_.run.count_lost("splits_without_ops", 1);
      return;
    }
    split.has_ops = true;
    split.first_op = static_cast<uint32_t>(trace_.ops.size());
    add_ops(split, *schedule);
    split.op_count = static_cast<uint32_t>(trace_.ops.size()) - split.first_op;
    if (run.has_barriers && split.threads > 1 && split.op_count > 0) add_thread_times(run, split, *schedule);
  }

 private:
  bool take_leader_entries(const HostRun& run) {
    entries_.clear();
    const auto found = leaders_.find(run.lane);
    if (found == leaders_.end()) return !run.entries || *run.entries == 0;
    BarrierCursor& cursor = found->second;
    cursor.skip_before(run.begin);
    const uint32_t gaps = cursor.gaps();
    const size_t wanted = run.entries.value_or(UINT32_MAX);
    while (!cursor.done() && entries_.size() < wanted && cursor.entry().arrived <= run.end &&
           (run.entries || cursor.gaps() == gaps)) {
      pool_ = cursor.pool();
      cursor.take_until(run.end, wanted - entries_.size(), entries_);
    }
    return (!run.entries || entries_.size() == wanted) &&
           (entries_.empty() || entries_[0].code == barrier_code::kStart);
  }

  const Schedule* find_schedule(const HostRun& run, const model::Split& split) {
    std::vector<Schedule>& known = schedules_[{split.graph, split.backend}];
    for (const Schedule& schedule : known) {
      if (std::ranges::equal(schedule.codes, entries_, {}, {}, &BarrierEntry::code)) return &schedule;
    }
    std::vector<uint64_t> codes(entries_.size());
    std::ranges::transform(entries_, codes.begin(), &BarrierEntry::code);
    auto groups = resolve_groups(trace_.graphs[split.graph], split, codes, run.entries.has_value(), groups_);
    if (!groups) return nullptr;
    const size_t op_count = groups->size() - static_cast<size_t>(std::ranges::count(*groups, kNone));
    return &known.emplace_back(Schedule{std::move(codes), std::move(*groups), op_count});
  }

  void add_ops(const model::Split& split, const Schedule& schedule) {
    const uint16_t track = trace_.spans[split.span].track;
    const TickClock clock = clock_;
    auto group = schedule.groups.begin();
    trace_.ops.resize(split.first_op + schedule.op_count);
    auto op = trace_.ops.begin() + split.first_op;
    int64_t start_ns = 0;
    uint32_t experts = 0;
    for (const BarrierEntry& entry : entries_) {
      experts = std::max(experts, entry.experts);
      if (entry.code == barrier_code::kInsideOp) continue;
      const int64_t end_ns = clock.ns(entry.left);
      if (const uint32_t id = ends_op(entry.code) ? *group++ : kNone; id != kNone)
        *op++ = {
            start_ns, std::max<int64_t>(end_ns - start_ns, 0), split.span, id, experts, track, model::SpanKind::kOp};
      start_ns = end_ns;
      experts = 0;
    }
  }

  // Every thread passes the same barriers, so a worker's nth is the leader's nth.
  void add_thread_times(const HostRun& run, model::Split& split, const Schedule& schedule) {
    const size_t barriers = entries_.size() - 1;
    size_t team_size = 0;
    const auto take_worker = [&](BarrierCursor& cursor) {
      if (team_.size() == team_size) team_.emplace_back();
      auto& [index, entries] = team_[team_size];
      entries.clear();
      while (!cursor.done() && cursor.pool() == pool_ && cursor.entry().arrived <= run.end) {
        index = cursor.thread_index();
        cursor.take_until(run.end, SIZE_MAX, entries);
      }
      // A killed program's threads stop a barrier or two apart.
      if (!run.entries && !entries.empty() && entries.size() + 2 >= barriers) entries.resize(barriers, entries.back());
      team_size += entries.size() == barriers ? 1 : 0;
    };
    for (BarrierCursor& cursor : workers_) {
      cursor.skip_before(run.begin);
      take_worker(cursor);
    }
    // A worker that started late may have taken its lane over from another team's, whose runs are still to be read.
    for (size_t lane = 0; lane < workers_.size() && team_size + 1 < split.threads; ++lane) {
      BarrierCursor ahead = workers_[lane];
      while (!ahead.done() && ahead.pool() != pool_ && ahead.entry().arrived <= run.end) ahead.advance();
      take_worker(ahead);
    }
    if (team_size + 1 != split.threads) trace_.run.count_lost("splits_without_some_threads", 1);
    std::sort(team_.begin(), team_.begin() + static_cast<ptrdiff_t>(team_size),
              [](const auto& a, const auto& b) { return a.first < b.first; });

    split.timed_threads = static_cast<uint32_t>(team_size + 1);
    split.first_thread_time = trace_.thread_times.size();
    trace_.thread_times.resize(split.first_thread_time + size_t{split.op_count} * split.timed_threads);
    fill_thread(split, schedule, 0, std::span(entries_).subspan(1));
    for (size_t worker = 0; worker < team_size; ++worker)
      fill_thread(split, schedule, worker + 1, team_[worker].second);
  }

  void fill_thread(const model::Split& split, const Schedule& schedule, size_t thread,
                   std::span<const BarrierEntry> entries) {
    size_t at = split.first_thread_time + thread;
    auto group = schedule.groups.begin();
    Ticks resumed = entries_[0].left;
    Ticks work = 0;
    Ticks wait = 0;
    for (size_t i = 0; i < entries.size(); ++i) {
      const Ticks arrived = std::max(entries[i].arrived, resumed);
      const Ticks left = std::max(entries[i].left, arrived);
      work += arrived - resumed;
      wait += left - arrived;
      resumed = left;
      if (!ends_op(schedule.codes[i + 1])) continue;
      if (*group++ != kNone) {
        trace_.thread_times[at] = {static_cast<float>(static_cast<double>(work) * clock_.ns_per_tick),
                                   static_cast<float>(static_cast<double>(wait) * clock_.ns_per_tick)};
        at += split.timed_threads;
      }
      work = wait = 0;
    }
  }

  TickClock clock_;
  GroupStore& groups_;
  model::Trace& trace_;
  std::map<uint32_t, BarrierCursor> leaders_;
  std::vector<BarrierCursor> workers_;
  std::map<std::pair<uint32_t, model::StringId>, std::vector<Schedule>> schedules_;
  // Of the current run.
  std::vector<BarrierEntry> entries_;
  uint64_t pool_ = 0;
  std::vector<std::pair<uint64_t, std::vector<BarrierEntry>>> team_;  // by thread index
};

size_t total_bytes(const std::map<uint32_t, RecordedStream>& streams) {
  size_t bytes = 0;
  for (const auto& [lane, stream] : streams) {
    for (const StreamPiece& piece : stream.pieces) bytes += piece.bytes.size();
  }
  return bytes;
}

}  // namespace

// These are upper bounds, rounded up so that the next piece can use the same memory. The excess is never touched.
void reserve_host_ops(const Recording& recording, model::Trace& trace) {
  size_t leader_entries = 0;
  size_t worker_entries = 0;
  for (const RecordedProcess& process : recording.processes) {
    leader_entries += total_bytes(process.leaders) / 3;
    worker_entries += total_bytes(process.workers) / 2;
  }
  trace.ops.reserve(std::bit_ceil(leader_entries));
  if (worker_entries > 0) trace.thread_times.reserve(std::bit_ceil(leader_entries + worker_entries));
}

void read_host_ops(const RecordedProcess& process, std::vector<HostRun> runs, GroupStore& groups, model::Trace& trace) {
  std::ranges::stable_sort(runs, {}, &HostRun::begin);
  HostOpReader reader(process, groups, trace);
  for (const HostRun& run : runs) reader.read(run);
}

}  // namespace opscope::read
