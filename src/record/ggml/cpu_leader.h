// The log of the thread that calls ggml's CPU code. It takes part in every op, and alone says which op is running.
#pragma once

#include <utility>

#include "record/ggml/cpu_sampling.h"
#include "record/ggml/scopes.h"

namespace opscope::record::ggml {

// These two tell whether a barrier is worth a hook's time: it is if it ends an op of the graph that this thread leads,
// or while any graph has all of its threads timed.
inline constinit thread_local bool op_is_done = false;
inline constinit std::atomic<int> timed_teams = 0;

class CpuLeader {
 public:
  // Without `has_barriers`, ops end where the plan's abort callback runs, and waits are not known.
  CpuLeader(SplitScope& split, const Library& library, abi::Plan& plan, bool has_barriers);
  ~CpuLeader();
  CpuLeader(const CpuLeader&) = delete;
  CpuLeader& operator=(const CpuLeader&) = delete;

  void begin_node(const abi::Tensor* node) {
    if (!has_barriers_ || !started_) [[unlikely]]
      prepare_for_node();
    int index = next_node_;
    while (index < node_count_ && nodes_[index] != node) ++index;
    if (index == node_count_) return;
    step_ = static_cast<uint32_t>(capture::barrier_code::kNode) + static_cast<uint32_t>(index - next_node_);
    next_node_ = index + 1;
    if (node->op == mul_mat_id_op_) [[unlikely]]
      count_experts(*node);
  }

  void pass_barrier(Ticks arrived, Ticks left, const void* pool) {
    if (!has_barriers_) return;
    if (!started_) [[unlikely]]
      start_at(created_);
    if (times_threads_) return log_with_wait(arrived, left, pool);
    if (op_is_done) end_op(left);
  }

 private:
  static bool on_op_done(void* self);
  void prepare_for_node();
  void start_at(Ticks time);
  HeldOp take_op(Ticks end) {
    op_is_done = false;
    return {end, std::exchange(step_, capture::barrier_code::kUnnamedOp), std::exchange(experts_, 0)};
  }
  void end_op(Ticks end) { log(take_op(end)); }
  void log(const HeldOp& op) {
    if (!next_held_) return write(op, op.end);
    if (next_held_ != end_of_held_) *next_held_++ = op;
  }
  void log_with_wait(Ticks arrived, Ticks left, const void* pool);
  void write(const HeldOp& op, Ticks arrived);
  void count_experts(const abi::Tensor& node);

  // Every op reads these, after its weights have swept the cache, so they share one line.
  alignas(64) abi::Tensor* const* nodes_;
  HeldOp* next_held_ = nullptr;
  HeldOp* end_of_held_ = nullptr;
  bool (*host_callback_)(void*);
  int node_count_;
  int next_node_ = 0;
  int32_t mul_mat_id_op_;
  uint32_t step_ = capture::barrier_code::kUnnamedOp;
  uint32_t experts_ = 0;
  bool has_barriers_;
  bool times_threads_ = false;
  bool started_ = false;

  SplitScope& split_;
  abi::Plan& plan_;
  void* host_data_;
  CpuSample sample_;
  const void* pool_ = this;  // no pool's address, so that the first barrier names its own
  Ticks created_ = Clock::now();
  Ticks done_at_ = 0;
};

}  // namespace opscope::record::ggml
