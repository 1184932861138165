// A run in memory, or one piece of a long one: what every reader produces and every analysis starts from.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <span>

#include "model/catalog.h"

namespace opscope::model {

struct TimeRange {
  int64_t from_ns = INT64_MIN;
  int64_t until_ns = INT64_MAX;

  bool holds(int64_t ns) const { return ns >= from_ns && ns < until_ns; }
  bool touches(int64_t start_ns, int64_t end_ns) const { return start_ns < until_ns && end_ns >= from_ns; }
  int64_t overlap_ns(int64_t start_ns, int64_t end_ns) const {
    const int64_t first_ns = std::max(start_ns, from_ns);
    return std::max(std::min(end_ns, until_ns), first_ns) - first_ns;
  }
  bool operator==(const TimeRange&) const = default;
};

// The parts of an op's duration that were not its own work.
struct InnerTime {
  int64_t ops_ns = 0;  // of the ops that it called
  int64_t compile_ns = 0;
};

// A long run is read as a series of traces, its pieces. So that each step can be understood, a piece also holds a
// margin of spans from before and after its own time, without their ops. Every outermost span is the own of exactly one
// piece, along with all that lies within it.
struct Trace : Catalog {
  // A parent stands before its children. Ops and kernels are kept apart because they outnumber the rest a thousandfold.
  List<Span> spans;
  List<Span> ops;                  // each split's are contiguous and in order
  List<Span> kernel_runs;          // in the order of their ops; only where each kernel was timed
  std::vector<Queueing> queueing;  // in the order of their kernel runs
  std::vector<ThreadTime> thread_times;
  std::vector<InnerTime> inner_times;  // for each op; may be shorter, since most ops have none
  bool ops_nest = false;               // as a framework's do on the host
  std::vector<SpanId> launches;        // for each kernel run, the span that launched it or kNone; may be empty

  List<Call> calls;
  List<Split> splits;
  List<Copy> copies;
  std::vector<Mark> marks;               // in order of time
  std::vector<Exchange> exchanges;       // only this piece's own
  std::vector<Usage> usage;              // in order of time, and only this piece's own
  std::vector<Scope> scopes;             // in the order of their spans
  std::vector<KernelCall> kernel_calls;  // in the order of their splits
  std::vector<StackSample> samples;      // in order of time, with those of the margins, as are the next
  std::vector<SensorReading> readings;

  std::vector<TimeRange> own_times;  // for each process; empty if the trace is the whole run
  bool is_last_piece = true;
  // Set if ops were left out, in the margins or outside a window. It decodes the same splits again, with all of theirs.
  std::function<std::shared_ptr<const Trace>()> with_all_ops;

  TimeRange own_time_of(ProcessId process) const { return own_times.empty() ? TimeRange() : own_times[process]; }
  bool owns(SpanId id) const {
    if (own_times.empty()) return true;
    while (spans[id].parent != kNone) id = spans[id].parent;
    return own_times[tracks[spans[id].track].process].holds(spans[id].start_ns);
  }

  std::span<const Span> ops_of(const Split& split) const {
    return std::span(ops).subspan(split.first_op, split.op_count);
  }
  std::span<const Span> kernel_runs_of(const Span& op) const {
    const auto found = std::ranges::equal_range(kernel_runs, ops.id_of(op), std::less<uint32_t>(), &Span::parent);
    return {found.begin(), found.end()};
  }
  // One entry for each thread, or none if threads were not timed.
  std::span<const ThreadTime> threads_of(const Split& split, const Span& op) const {
    const size_t place = ops.id_of(op) - split.first_op;
    return std::span(thread_times).subspan(split.first_thread_time + place * split.timed_threads, split.timed_threads);
  }
  InnerTime inner_time_of(const Span& op) const {
    return ops.id_of(op) < inner_times.size() ? inner_times[ops.id_of(op)] : InnerTime();
  }
  const std::string& name_of(const Span& task) const { return strings[task.name()]; }
};

// Throws if the trace breaks a rule that analyses rely on, such as that every id names something. That is a reader's
// fault, whatever its input was.
void check(const Trace& trace);

}  // namespace opscope::model
