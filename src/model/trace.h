// A run in memory: what every reader produces and every analysis reads.
#pragma once

#include <optional>
#include <span>

#include "model/declared.h"
#include "model/experiments.h"
#include "model/graph.h"
#include "model/imported.h"
#include "model/run.h"
#include "model/span.h"

namespace opscope::model {

// An instance of a model with its own KV cache.
struct Context {
  uint32_t process = 0;
  std::string model;
  int64_t model_bytes = 0;
  uint32_t layers = 0;
  uint32_t context_tokens = 0;
  uint32_t batch_tokens = 0;
  uint32_t microbatch_tokens = 0;
};

enum class BufferUsage : uint8_t { kOther, kWeights, kCompute };

struct Buffer {
  StringId name{};
  uint32_t process = 0;
  int64_t bytes = 0;
  int64_t allocated_ns = 0;
  std::optional<int64_t> freed_ns;
  BufferUsage usage = BufferUsage::kOther;
  bool on_host = false;
};

struct Trace {
  Run run;
  Strings strings;
  std::vector<Track> tracks;

  // A parent stands before its children. Ops and kernels are kept apart because they outnumber the rest a thousandfold.
  std::vector<Span> spans;
  std::vector<Span> ops;           // each split's are contiguous and in order
  std::vector<Span> kernel_runs;   // in the order of their ops; only where each kernel was timed
  std::vector<Queueing> queueing;  // in the order of their kernel runs
  std::vector<ThreadTime> thread_times;

  std::vector<Call> calls;
  std::vector<Split> splits;
  std::vector<Copy> copies;
  std::vector<Mark> marks;  // in order of time
  std::vector<Context> contexts;
  std::vector<Buffer> buffers;
  std::vector<Graph> graphs;
  std::vector<OpGroup> groups;
  std::vector<Kernel> kernels;
  Declared declared;
  Imported imported;
  Experiments experiments;

  std::span<const Span> ops_of(const Split& split) const {
    return std::span(ops).subspan(split.first_op, split.op_count);
  }
  // One entry for each thread, or none if threads were not timed.
  std::span<const ThreadTime> threads_of(const Split& split, size_t op_in_split) const {
    return std::span(thread_times)
        .subspan(split.first_thread_time + op_in_split * split.timed_threads, split.timed_threads);
  }
  const std::string& name_of(const Span& task) const { return strings[static_cast<StringId>(task.subject)]; }
};

}  // namespace opscope::model
