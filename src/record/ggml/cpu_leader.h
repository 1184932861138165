// The log of the thread that calls ggml's CPU code. It takes part in every op, and alone says which op is running.
#pragma once

#include <utility>

#include "record/ggml/scopes.h"

namespace opscope::record::ggml {

class CpuLeader {
 public:
  // Without `has_barriers`, ops end where the plan's abort callback runs, and waits are not known.
  CpuLeader(SplitScope& split, const Library& library, abi::Plan& plan, bool has_barriers);
  ~CpuLeader();
  CpuLeader(const CpuLeader&) = delete;
  CpuLeader& operator=(const CpuLeader&) = delete;

  void begin_node(const abi::Tensor* node) {
    if (!has_barriers_) close_op_without_barrier();
    if (!started_) start();
    const abi::Graph& graph = split_.graph;
    int index = next_node_;
    while (index < graph.node_count && graph.nodes[index] != node) ++index;
    if (index == graph.node_count) return;
    step_ = capture::barrier_code::kNode + static_cast<uint64_t>(index - next_node_);
    next_node_ = index + 1;
    if (node->op == library_.mul_mat_id_op) log_experts(*node);
  }

  void pass_barrier(Ticks arrived, Ticks left, const void* pool) {
    if (!has_barriers_) return;
    if (!started_) start_at(created_);
    if (pool != pool_) split_.lane.leader.add_control(capture::Control::kPool, address_of(pool_ = pool));
    log(arrived, left, op_done_ ? take_step() : capture::barrier_code::kInsideOp);
  }

 private:
  static bool on_op_done(void* self);
  void start() { start_at(Clock::now()); }
  void start_at(Ticks time) {
    started_ = true;
    log(time, time, capture::barrier_code::kStart);
  }
  uint64_t take_step() {
    op_done_ = false;
    return std::exchange(step_, capture::barrier_code::kUnnamedOp);
  }
  void close_op_without_barrier() {
    if (op_done_) log(done_at_, Clock::now(), take_step());
  }
  void log(Ticks arrived, Ticks left, uint64_t step) {
    split_.lane.leader.add_barrier(arrived, left, step);
    ++split_.end.leader_entries;
  }
  void log_experts(const abi::Tensor& node);

  SplitScope& split_;
  const Library& library_;
  abi::Plan& plan_;
  bool (*host_callback_)(void*);
  void* host_data_;
  const void* pool_ = this;  // no pool's address, so that the first barrier names its own
  Ticks created_ = Clock::now();
  Ticks done_at_ = 0;
  uint64_t step_ = capture::barrier_code::kUnnamedOp;
  int next_node_ = 0;
  bool has_barriers_;
  bool started_ = false;
  bool op_done_ = false;
};

}  // namespace opscope::record::ggml
