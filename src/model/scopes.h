// What an instrumented runtime tells beyond its graphs and ops: scopes, compilations, allocations and counters.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/graph.h"

namespace opscope::model {

enum class ScopeKind : uint8_t { kPhase, kTask, kJitLookup, kJitCompile, kCopy };

// Describes a span of kind kTask or, for a copy, kCopy. These spans nest freely, also around graphs and inside splits.
struct Scope {
  SpanId span = 0;
  StringId name{};  // as declared; the span of a lookup or a compilation has a word before it
  StringId dtype{};
  ScopeKind kind = ScopeKind::kTask;
  int64_t bytes = 0;    // of code, for a compilation
  int64_t self_ns = 0;  // outside the scopes and kernels within it
  bool is_in_compilation = false;
};

// Describes one of `ops`. Each has a split to itself, whose span is the parent of what the kernel called.
struct KernelCall {
  SplitId split = 0;
  bool cold = false;        // the process's first call of this kernel and dtype, or one that compiled
  int64_t self_ns = 0;      // outside the scopes and kernels within it
  uint32_t caller = kNone;  // the kernel call that it is within
};

// Describes a tensor of the graph that the runtime has built node by node.
struct BuiltNode {
  StringId op{};  // as declared; the tensor's may have been worked out from a kernel's name
  uint32_t op_code = 0;
  int64_t runs = 0;       // outside fused kernels
  int64_t repeats = 0;    // how many declarations were folded into it
  bool implicit = false;  // stands for a kernel that named no node
};

struct Amount {
  int64_t count = 0;
  int64_t bytes = 0;
};

// The names of the buffers that a runtime reports.
constexpr std::string_view kHeapBuffer = "heap";
constexpr std::string_view kPoolBuffer = "pool";

struct MemoryTraffic {
  Amount heap_allocations;
  Amount heap_releases;
  Amount handle_releases;  // of any block, whether on the heap or in a pool
  int64_t pool_allocations = 0;
  // The most at any one time, over all pools.
  int64_t pool_planned_bytes = 0;
  int64_t pool_committed_bytes = 0;
  int64_t pool_high_water_bytes = 0;
};

struct CounterSample {
  int64_t time_ns = 0;
  double value = 0;
};

struct Counter {
  StringId name{};
  ProcessId process = 0;
  std::vector<CounterSample> samples;  // in order of time
};

struct BuiltGraph {
  GraphId graph;
  std::vector<BuiltNode> nodes;       // for each of its tensors
  bool fusions_are_inferred = false;  // the file does not say which nodes a fused kernel computed
};

struct JitActivity {
  int64_t hits = 0;
  int64_t misses = 0;
  int64_t scopes_per_compilation = 1;
  std::string product = "code";  // what a compilation's bytes are of
};

// The calls by which a runtime has told all this.
struct EventLog {
  int64_t count = 0;
  int64_t first_ns = 0;
  int64_t last_ns = 0;
  bool has_gaps = false;                  // recording was stopped for a time, or some of it is lost
  std::map<std::string, int64_t> misuse;  // calls that made no sense, by kind; no entry is 0
};

}  // namespace opscope::model
