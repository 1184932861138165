// Chooses how much detail a graph on the CPU gets.
//
// There are three levels. Timing every thread at every barrier is what slows a program, so few graphs get that. The
// ops' times alone take one reading of the clock per op on one thread, which is cheap enough for every graph, but too
// many bytes. So most graphs have those times held in memory, and written only if the graph turns out to be slow.
#pragma once

#include <span>

#include "capture/event_records.h"
#include "record/ggml/abi.h"

namespace opscope::record::ggml {

class SplitScope;
struct CpuSampler;

struct TimedOp {
  capture::Ticks end;
  const abi::Tensor* node;  // null for a fused or empty one, which bypasses the per-node hook
  uint32_t experts;
};

// Call these while no hook is installed.
void set_cpu_sampling(bool is_on);
// So that each sample of a call stack finds the op that it fell in.
void keep_ops_of_every_graph();

// The choice for one split. It lasts while the split is computed.
class CpuSample {
 public:
  CpuSample(const SplitScope& split, int threads, bool has_barriers);
  ~CpuSample();
  CpuSample(const CpuSample&) = delete;
  CpuSample& operator=(const CpuSample&) = delete;

  // Once the split has run, and its leader has logged this many entries. Returns whether the held ops are to be
  // written.
  bool finish(size_t entries);

  capture::HostOps record;
  std::span<TimedOp> held;  // empty if the ops are written as they end

 private:
  CpuSampler* sampler_ = nullptr;
  uint64_t kind_ = 0;
  int64_t start_ns_ = 0;
};

}  // namespace opscope::record::ggml
