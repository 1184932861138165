// What a run is made of, as opposed to when it happened. Its size does not follow the length of the run.
#pragma once

#include "model/experiments.h"
#include "model/graph.h"
#include "model/observations.h"
#include "model/run.h"
#include "model/scopes.h"
#include "model/server_log.h"
#include "model/span.h"
#include "model/totals.h"

namespace opscope::model {

// An instance of a model with its own KV cache.
struct Context {
  ProcessId process = 0;
  std::string model;
  int64_t model_bytes = 0;
  uint32_t layers = 0;
  uint32_t context_tokens = 0;
  uint32_t batch_tokens = 0;
  uint32_t microbatch_tokens = 0;
  uint64_t serial = 0;  // the same in every piece of a run, and unlike any other context's
  uint32_t slots = 0;   // the sequences that it has room for; 0 if not known
};

enum class BufferUsage : uint8_t { kOther, kWeights, kCompute };

struct Buffer {
  StringId name{};
  ProcessId process = 0;
  int64_t bytes = 0;
  int64_t allocated_ns = 0;
  std::optional<int64_t> freed_ns;
  BufferUsage usage = BufferUsage::kOther;
  bool on_host = false;
  uint64_t serial = 0;  // as for a context; 0 in a run that is always read in one piece
};

struct Catalog {
  Run run;
  Strings strings;
  std::vector<Track> tracks;
  List<Context> contexts;
  List<Buffer> buffers;
  List<Graph> graphs;
  List<OpGroup> groups;
  List<Kernel> kernels;
  List<Frame> frames;

  std::vector<PhaseTotal> phase_totals;  // in order of their first line
  std::vector<DraftTotal> draft_totals;
  std::vector<ServerLog> server_logs;
  std::vector<OpTally> tallies;
  int64_t tallied_graphs = 0;  // 0 if not known
  std::vector<Stack> stacks;
  std::optional<double> ns_per_weight;  // folded stacks do not say what they count

  EventLog events;
  BuiltGraph built_graph;
  JitActivity jit;
  MemoryTraffic memory_traffic;
  std::vector<Counter> counters;
  Experiments experiments;
};

}  // namespace opscope::model
