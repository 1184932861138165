#include "read/api/event_replay.h"

#include <fmt/format.h>

#include <algorithm>

#include "read/api/amounts.h"
#include "read/api/fused_nodes.h"
#include "read/api/memory_ledger.h"

namespace opscope::read {
namespace {

using model::kNone;
using model::ScopeKind;
using model::StringId;

constexpr std::array kDtypes = {"INT8",   "INT16",  "INT32",  "INT64",  "UINT8",  "UINT16",
                                "UINT32", "UINT64", "REAL32", "REAL64", "UNKNOWN"};
constexpr std::array<std::string_view, 5> kScopeTypes = {"KERNEL", "LIB", "JIT_LOOKUP", "JIT_COMPILE",
                                                         "JIT_MATERIALIZE"};
// The file has one pool, and no id for it.
constexpr uint64_t kPool = 0;
constexpr uint64_t kLongestNs = 10'000'000'000'000'000;

// Of one process.
class RowReplay {
 public:
  RowReplay(model::Trace& trace, ScopeLog& log, NodeTable& nodes)
      : trace_(trace),
        log_(log),
        nodes_(nodes),
        process_(static_cast<uint32_t>(trace.run.processes.size() - 1)),
        first_node_(nodes.size()),
        memory_(trace, process_) {}

  void take(const EventRow& row, int64_t now_ns) {
    now_ns_ = now_ns;
    const std::string_view type = trace_.strings[row.type];
    const std::string_view stem = type.substr(0, type.rfind('_'));
    if (std::ranges::count(kScopeTypes, stem) > 0) {
      if (type.ends_with("_BEGIN")) begin(row, stem);
      if (type.ends_with("_END")) end(row, stem);
    }
    if (stem == "NODE" || type == "EDGE") change_graph(row, type);
    if (stem == "POOL") change_pool(row, type);
    if (type == "OP_METADATA") metadata_[row.id] = row;
    if (type == "HEAP_RELEASE") memory_.release_unnamed(now_ns, to_amount(row.bytes));
    if (type == "JIT_CACHE_HIT") ++trace_.jit.hits;
    if (type == "JIT_CACHE_MISS") ++trace_.jit.misses;
  }

  void finish() {
    for (auto& [id, thread] : threads_) log_.abandon(thread.open, now_ns_, false);
    find_fused_nodes(fused_kernels_, first_node_, nodes_, trace_.strings);
    memory_.finish();
    nodes_.release_all();
  }

 private:
  using ScopeKey = std::tuple<std::string_view, uint64_t, uint64_t, uint64_t, StringId>;
  struct Thread {
    uint16_t track = 0;
    ScopeLog::Open open;
    std::multimap<ScopeKey, uint64_t> numbers;  // equal keys stay in the order of their begins
  };

  Thread& thread_of(const EventRow& row) {
    const auto [entry, is_new] = threads_.try_emplace(row.thread);
    if (!is_new) return entry->second;
    // Threads past the limit share the last track.
    if (trace_.tracks.size() < UINT16_MAX)
      trace_.tracks.push_back({trace_.strings.intern(fmt::format("thread {}", row.thread)), process_, false});
    entry->second.track = static_cast<uint16_t>(trace_.tracks.size() - 1);
    return entry->second;
  }
  StringId dtype_of(const EventRow& row) {
    return trace_.strings.intern(kDtypes[std::min<uint64_t>(row.dtype, kDtypes.size() - 1)]);
  }

  void begin(const EventRow& row, std::string_view stem) {
    Thread& thread = thread_of(row);
    const std::string& name = trace_.strings[row.name];
    LoggedScope scope;
    if (stem == "KERNEL") scope.role = LoggedScope::Role::kKernel;
    if (stem.starts_with("JIT")) scope.kind = stem == "JIT_LOOKUP" ? ScopeKind::kJitLookup : ScopeKind::kJitCompile;
    if (stem == "LIB" && (name == "mem_copy" || name == "mem_view_copy")) scope.kind = ScopeKind::kCopy;
    scope.track = thread.track;
    scope.name = name.empty() ? trace_.strings.intern("(unnamed)") : row.name;
    scope.dtype = dtype_of(row);
    scope.op_code = static_cast<uint32_t>(row.operation);
    scope.start_ns = now_ns_;
    thread.numbers.emplace(ScopeKey{stem, row.id, row.operation, row.dtype, row.name}, ++begun_);
    log_.begin(thread.open, begun_, scope);
  }

  void end(const EventRow& row, std::string_view stem) {
    const std::string& name = trace_.strings[row.name];
    if (stem == "LIB" && name == "mem_alloc" && row.operation == 0)
      memory_.allocate_unnamed(now_ns_, to_amount(row.bytes));
    if (stem == "LIB" && name == "mem_free") memory_.count_handle_release(to_amount(row.bytes));

    Thread& thread = thread_of(row);
    const auto [first, last] = thread.numbers.equal_range({stem, row.id, row.operation, row.dtype, row.name});
    if (first == last) {
      ++trace_.events.misuse["ends_without_a_begin"];
      return;
    }
    LoggedScope& scope = *log_.end(thread.open, thread.numbers.extract(std::prev(last)).mapped(), now_ns_);
    scope.bytes = to_amount(row.bytes);
    if (stem == "KERNEL") describe_kernel(row, scope);
  }

  void describe_kernel(const EventRow& row, LoggedScope& kernel) {
    const auto found = metadata_.find(row.id);
    if (found != metadata_.end() && (found->second.operation == row.operation || found->second.operation == 0)) {
      if (found->second.parent != 0) kernel.ops = to_amount(found->second.ops);
      if (found->second.bytes != 0) kernel.bytes = to_amount(found->second.bytes);
    }
    if (row.ops != 0) kernel.ops = to_amount(row.ops);

    const auto holder = node_of_tensor_.find(row.id);
    kernel.node = holder == node_of_tensor_.end() ? kNone : holder->second;
    if (kernel.op_code >= kFirstFusedOpCode) {
      // Its output may only have the address of an earlier tensor.
      if (kernel.node != kNone && (nodes_[kernel.node].computed || nodes_[kernel.node].inputs.empty()))
        kernel.node = kNone;
      fused_kernels_.push_back(&kernel);
    } else if (kernel.node != kNone) {
      nodes_.note_kernel(kernel.node);
      NodeInstance& node = nodes_[kernel.node];
      std::tie(node.op, node.op_code, node.dtype) = std::tie(kernel.name, kernel.op_code, kernel.dtype);
    }
  }

  void change_graph(const EventRow& row, std::string_view type) {
    uint32_t index = nodes_.find(type == "NODE_PHYSICAL" ? row.parent : row.id);
    if (type == "NODE_ALLOC" || type == "NODE_OP") {
      // A node is allocated and then given its op. Anything else at its address is a new one.
      if (type == "NODE_ALLOC" || index == kNone || nodes_[index].computed) index = nodes_.declare(row.id, {});
      NodeInstance& node = nodes_[node_of_tensor_[row.id] = index];
      node.op = row.name != StringId::kEmpty ? row.name : trace_.strings.intern(type.substr(type.find('_') + 1));
      node.op_code = static_cast<uint32_t>(row.operation);
      node.dtype = dtype_of(row);
      node.bytes = std::max(node.bytes, to_amount(row.bytes));
      return;
    }
    const uint32_t input = type == "EDGE" ? nodes_.find(row.parent) : index;
    if (index == kNone || input == kNone) {
      if (type == "EDGE") ++trace_.events.misuse["uses_of_unknown_nodes"];
      if (type == "NODE_PHYSICAL") node_of_tensor_.erase(row.id);
      return;
    }
    if (type == "EDGE" && input != index) nodes_.link(index, input);
    if (type == "NODE_PHYSICAL") node_of_tensor_[row.id] = index;
    if (type == "NODE_END") ++nodes_[index].runs;
  }

  void change_pool(const EventRow& row, std::string_view type) {
    if (type == "POOL_PLAN") memory_.plan(kPool, to_amount(row.ops));
    if ((type == "POOL_ALLOC" || type == "POOL_SHUTDOWN") && row.bytes > 0)
      memory_.commit(now_ns_, kPool, to_amount(row.bytes));
    if (type == "POOL_ALLOC") memory_.bump(kPool, to_amount(row.ops));
    if (type == "POOL_SHUTDOWN") memory_.commit(now_ns_, kPool, 0);
  }

  model::Trace& trace_;
  ScopeLog& log_;
  NodeTable& nodes_;
  uint32_t process_;
  uint32_t first_node_;
  MemoryLedger memory_;
  std::map<uint64_t, Thread> threads_;
  std::unordered_map<uint64_t, EventRow> metadata_;
  std::unordered_map<uint64_t, uint32_t> node_of_tensor_;
  std::vector<LoggedScope*> fused_kernels_;
  uint64_t begun_ = 0;
  int64_t now_ns_ = 0;
};

}  // namespace

void replay_events(std::vector<EventRow> rows, model::Trace& trace) {
  if (rows.empty()) return;
  const uint64_t origin_ns = std::ranges::min(rows, {}, &EventRow::time_ns).time_ns;
  std::stable_sort(rows.begin(), rows.end(), [](const EventRow& a, const EventRow& b) {
    return std::tie(a.pid, a.time_ns) < std::tie(b.pid, b.time_ns);
  });
  NodeTable nodes;
  ScopeLog log(trace, model::Method::kImported);
  for (auto row = rows.begin(); row != rows.end();) {
    const uint64_t pid = row->pid;
    trace.run.processes.push_back({static_cast<uint32_t>(pid), {}, {}, true});
    RowReplay replay(trace, log, nodes);
    for (; row != rows.end() && row->pid == pid; ++row) {
      const auto now_ns = static_cast<int64_t>(std::min(row->time_ns - origin_ns, kLongestNs));
      trace.events.last_ns = std::max(trace.events.last_ns, now_ns);
      replay.take(*row, now_ns);
    }
    replay.finish();
  }
  log.finish(nodes);
  trace.events.count = std::ssize(rows);
  trace.events.has_gaps = trace.events.misuse.contains("begins_without_an_end");
  trace.run.wall_ns = trace.events.last_ns;
}

}  // namespace opscope::read
