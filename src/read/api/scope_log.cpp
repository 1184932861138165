#include "read/api/scope_log.h"

#include <algorithm>
#include <set>
#include <utility>

#include "read/api/amounts.h"

namespace opscope::read {
namespace {

using model::kNone;
using model::ScopeKind;
using model::SpanKind;
using Role = LoggedScope::Role;

// A begin that leaks in a loop would otherwise nest without end.
constexpr size_t kMaxAbandonedKept = 64;
// Or kernels nested without end would take quadratic time.
constexpr size_t kMaxCallersCharged = 64;

// Writes scopes to the trace, each after its parent.
class Emitter {
 public:
  Emitter(model::Trace& trace, const NodeTable& nodes, model::Method method)
      : trace_(trace), nodes_(nodes), method_(method), cpu_(trace.strings.intern("CPU")) {}

  void skip() { emitted_.emplace_back(); }

  void add(const LoggedScope& scope, bool is_unmarked_graph) {
    const Emitted parent = scope.parent == kNone ? Emitted() : emitted_[scope.parent];
    Emitted own = {parent.span, parent.call, kNone, false, parent.is_in_compilation, scope.track};
    if (scope.role == Role::kGraph || is_unmarked_graph) own.span = add_span(scope, SpanKind::kGraph, own.span, 0);
    if (scope.role == Role::kKernel) add_kernel(scope, own);
    if (scope.role == Role::kPlain) add_plain(scope, own);

    const int64_t duration_ns = scope.end_ns - scope.start_ns;
    if (scope.role == Role::kGraph) {
      // A graph has no self time of its own, and leaves that to the scope around it.
      own.entry = parent.entry;
      own.is_kernel = parent.is_kernel;
    } else if (parent.entry != kNone && parent.track == scope.track) {
      add_amount(parent.is_kernel ? trace_.kernel_calls[parent.entry].self_ns : trace_.scopes[parent.entry].self_ns,
                 -duration_ns);
    }
    if (scope.is(ScopeKind::kJitCompile)) {
      charge_compilation(std::exchange(own.call, kNone), duration_ns);
      own.is_in_compilation = true;
    }
    emitted_.push_back(own);
  }

 private:
  struct Emitted {
    uint32_t span = kNone;
    uint32_t call = kNone;   // the kernel call that a compilation here would count against
    uint32_t entry = kNone;  // whose self time a scope here takes from
    bool is_kernel = false;  // which list that is in
    bool is_in_compilation = false;
    uint16_t track = 0;
  };

  // To the kernel around it, and to those that called that one.
  void charge_compilation(uint32_t index, int64_t duration_ns) {
    for (size_t depth = 0; index != kNone && depth < kMaxCallersCharged; ++depth) {
      model::KernelCall& call = trace_.kernel_calls[index];
      call.cold = true;
      const uint32_t op = trace_.splits[call.split].first_op;
      trace_.inner_times.resize(trace_.ops.size());
      int64_t& compile_ns = trace_.inner_times[op].compile_ns;
      compile_ns = std::min(compile_ns + duration_ns, trace_.ops[op].duration_ns);
      index = call.caller;
    }
  }

  model::Span span_of(const LoggedScope& scope, SpanKind kind, uint32_t parent, size_t subject) const {
    const model::Method method = trace_.tracks[scope.track].on_device ? model::Method::kDeviceStamps : method_;
    return {scope.start_ns, scope.end_ns - scope.start_ns, parent, static_cast<uint32_t>(subject), 0, scope.track, kind,
            method};
  }
  uint32_t add_span(const LoggedScope& scope, SpanKind kind, uint32_t parent, size_t subject) {
    trace_.spans.push_back(span_of(scope, kind, parent, subject));
    return static_cast<uint32_t>(trace_.spans.size() - 1);
  }
  model::StringId backend_of(const LoggedScope& scope) const {
    return trace_.tracks[scope.track].on_device ? trace_.tracks[scope.track].name : cpu_;
  }

  void add_plain(const LoggedScope& scope, Emitted& own) {
    if (scope.kind == ScopeKind::kCopy) {
      own.span = add_span(scope, SpanKind::kCopy, own.span, trace_.copies.size());
      trace_.copies.push_back(
          {scope.direction, scope.name, backend_of(scope), std::min(scope.bytes, int64_t{1} << 40)});
    } else {
      const char* word = scope.kind == ScopeKind::kJitCompile  ? "compile "
                         : scope.kind == ScopeKind::kJitLookup ? "lookup "
                                                               : nullptr;
      const model::StringId name = word ? trace_.strings.intern(word + trace_.strings[scope.name]) : scope.name;
      own.span = add_span(scope, SpanKind::kTask, own.span, static_cast<size_t>(name));
    }
    own.entry = static_cast<uint32_t>(trace_.scopes.size());
    trace_.scopes.push_back({own.span, scope.name, scope.dtype, scope.kind, scope.bytes, scope.end_ns - scope.start_ns,
                             own.is_in_compilation});
  }

  uint32_t group_of(const LoggedScope& scope) {
    const auto [kernel, is_new_kernel] = kernels_.try_emplace(scope.name, trace_.kernels.size());
    if (is_new_kernel) trace_.kernels.push_back({scope.name});
    std::vector<uint32_t> nodes = nodes_.group_of(scope.node);
    const auto [group, is_new] =
        groups_.try_emplace({scope.name, scope.dtype, backend_of(scope), scope.op_code, scope.ops, scope.bytes, nodes},
                            trace_.groups.size());
    if (is_new) {
      const std::optional<int64_t> ops = scope.ops < 0 ? std::nullopt : std::optional(scope.ops);
      trace_.groups.push_back({trace_.built_graph.graph,
                               backend_of(scope),
                               std::move(nodes),
                               {kernel->second},
                               model::StatedWork{scope.dtype, scope.op_code, ops, scope.bytes}});
    }
    return group->second;
  }

  void add_kernel(const LoggedScope& scope, Emitted& own) {
    const auto split_index = static_cast<uint32_t>(trace_.splits.size());
    own.span = add_span(scope, SpanKind::kSplit, own.span, split_index);
    model::Split& split = trace_.splits.emplace_back();
    split.span = own.span;
    split.graph = trace_.built_graph.graph;
    split.backend = backend_of(scope);
    split.on_device = trace_.tracks[scope.track].on_device;
    split.has_ops = true;
    split.first_op = static_cast<uint32_t>(trace_.ops.size());
    split.op_count = 1;
    trace_.ops.push_back(span_of(scope, SpanKind::kOp, own.span, group_of(scope)));

    const bool is_first = called_.insert({trace_.tracks[scope.track].process, scope.name, scope.dtype}).second;
    const uint32_t caller = own.call;
    own.call = own.entry = static_cast<uint32_t>(trace_.kernel_calls.size());
    own.is_kernel = true;
    trace_.kernel_calls.push_back({split_index, is_first, scope.end_ns - scope.start_ns, caller});
  }

  model::Trace& trace_;
  const NodeTable& nodes_;
  model::Method method_;
  model::StringId cpu_;
  std::vector<Emitted> emitted_;
  std::map<model::StringId, uint32_t> kernels_;
  std::map<
      std::tuple<model::StringId, model::StringId, model::StringId, uint32_t, int64_t, int64_t, std::vector<uint32_t>>,
      uint32_t>
      groups_;
  std::set<std::tuple<uint32_t, model::StringId, model::StringId>> called_;
};

}  // namespace

void ScopeLog::begin(Open& open, uint64_t number, const LoggedScope& scope) {
  add_finished(open, scope);
  open.insert_or_assign(open.end(), number, static_cast<uint32_t>(scopes_.size() - 1));
}

void ScopeLog::add_finished(const Open& open, const LoggedScope& scope) {
  scopes_.emplace_back(scope).parent = open.empty() ? kNone : open.rbegin()->second;
}

LoggedScope* ScopeLog::end(Open& open, uint64_t number, int64_t now_ns) {
  const auto entry = open.extract(number);
  if (!entry) return nullptr;
  LoggedScope& scope = scopes_[entry.mapped()];
  scope.end_ns = std::max(now_ns, scope.start_ns);
  if (scope.parent != kNone && scopes_[scope.parent].end_ns != LoggedScope::kOpen)
    ++trace_.events.misuse["crossed_scopes"];
  return &scope;
}

void ScopeLog::abandon(Open& open, int64_t until_ns, bool cut_off) {
  size_t kept = 0;
  for (const auto& [number, index] : open) {
    LoggedScope& scope = scopes_[index];
    if ((cut_off || scope.role == Role::kGraph || scope.is(ScopeKind::kPhase)) && ++kept <= kMaxAbandonedKept)
      scope.end_ns = std::max(until_ns, scope.start_ns);
  }
  if (!cut_off && !open.empty()) trace_.events.misuse["begins_without_an_end"] += std::ssize(open);
  open.clear();
}

// A scope that outlasts its parent keeps its times, and moves up. Work on a device belongs only to a graph or a phase.
void ScopeLog::repair_nesting() {
  for (LoggedScope& scope : scopes_) {
    const bool on_device = trace_.tracks[scope.track].on_device;
    const auto holds = [&](const LoggedScope& outer) {
      if (outer.end_ns == LoggedScope::kOpen) return false;
      return on_device ? outer.role == Role::kGraph || outer.is(ScopeKind::kPhase) : outer.end_ns >= scope.end_ns;
    };
    while (scope.parent != kNone && !holds(scopes_[scope.parent])) scope.parent = scopes_[scope.parent].parent;
  }
}

// Every kernel needs a graph. For one that has none, the outermost task around it serves, or else the kernel itself.
std::vector<bool> ScopeLog::find_unmarked_graphs() const {
  std::vector<bool> has_kernel(scopes_.size());
  std::vector<bool> has_marks(scopes_.size());
  for (size_t i = scopes_.size(); i-- > 0;) {
    const LoggedScope& scope = scopes_[i];
    if (scope.end_ns == LoggedScope::kOpen) continue;
    if (scope.role == Role::kKernel) has_kernel[i] = true;
    if (scope.role == Role::kGraph || scope.is(ScopeKind::kPhase)) has_marks[i] = true;
    if (scope.parent == kNone) continue;
    has_kernel[scope.parent] = has_kernel[scope.parent] || has_kernel[i];
    has_marks[scope.parent] = has_marks[scope.parent] || has_marks[i];
  }
  std::vector<bool> in_graph(scopes_.size());
  std::vector<bool> unmarked(scopes_.size());
  for (size_t i = 0; i < scopes_.size(); ++i) {
    const LoggedScope& scope = scopes_[i];
    const bool enclosed = scope.role == Role::kGraph || (scope.parent != kNone && in_graph[scope.parent]);
    unmarked[i] = !enclosed && has_kernel[i] && (!has_marks[i] || scope.role == Role::kKernel);
    in_graph[i] = enclosed || unmarked[i];
  }
  return unmarked;
}

// A pool's workers compute the graph that another thread has marked, if that is the only one open in their process.
void ScopeLog::join_graphs_of_other_threads(std::vector<bool>& unmarked) {
  constexpr size_t kMostOpen = 64;
  std::vector<uint32_t> open;
  for (uint32_t i = 0; i < scopes_.size(); ++i) {
    LoggedScope& scope = scopes_[i];
    if (!unmarked[i] && scope.role != Role::kGraph) continue;
    std::erase_if(open, [&](uint32_t graph) {
      return scopes_[graph].end_ns <= scope.start_ns ||
             trace_.tracks[scopes_[graph].track].process != trace_.tracks[scope.track].process;
    });
    if (scope.role == Role::kGraph && open.size() < kMostOpen) open.push_back(i);
    if (!unmarked[i] || open.size() != 1 || scopes_[open[0]].start_ns > scope.start_ns ||
        scopes_[open[0]].end_ns < scope.end_ns)
      continue;
    scope.parent = open[0];
    unmarked[i] = false;
  }
}

void ScopeLog::finish(NodeTable& nodes) {
  for (LoggedScope& scope : scopes_) {
    if (scope.role == Role::kKernel && scope.node == kNone && scope.end_ns != LoggedScope::kOpen)
      ++nodes[scope.node = nodes.implicit(scope.name, scope.dtype, scope.op_code)].runs;
  }
  nodes.fold(trace_);
  repair_nesting();
  std::vector<bool> unmarked = find_unmarked_graphs();
  join_graphs_of_other_threads(unmarked);
  trace_.spans.reserve(trace_.spans.size() + scopes_.size());
  Emitter emitter(trace_, nodes, method_);
  for (size_t i = 0; !scopes_.empty(); ++i, scopes_.pop_front()) {
    const LoggedScope& scope = scopes_.front();
    scope.end_ns == LoggedScope::kOpen ? emitter.skip() : emitter.add(scope, unmarked[i]);
  }
}

}  // namespace opscope::read
