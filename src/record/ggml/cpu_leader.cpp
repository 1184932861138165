#include "record/ggml/cpu_leader.h"

#include <utility>

namespace opscope::record::ggml {

CpuLeader::CpuLeader(SplitScope& split, const Library& library, abi::Plan& plan, bool has_barriers)
    : nodes_(split.graph.nodes),
      host_callback_(std::exchange(plan.abort_callback, on_op_done)),
      node_count_(split.graph.node_count),
      mul_mat_id_op_(library.mul_mat_id_op),
      has_barriers_(has_barriers),
      split_(split),
      plan_(plan),
      host_data_(std::exchange(plan.abort_data, this)),
      sample_(split, plan.threads, has_barriers) {
  op_is_done = false;
  times_threads_ = sample_.record.has_barriers;
  if (times_threads_) timed_teams.fetch_add(1, std::memory_order_relaxed);
  next_held_ = sample_.held.data();
  end_of_held_ = next_held_ + sample_.held.size();
  if (!next_held_) split.lane.events.add(sample_.record);
}

CpuLeader::~CpuLeader() {
  if (!has_barriers_ && op_is_done) end_op(Clock::now());
  op_is_done = false;
  if (times_threads_) timed_teams.fetch_sub(1, std::memory_order_relaxed);
  plan_.abort_callback = host_callback_;
  plan_.abort_data = host_data_;
  const std::span<const HeldOp> held(sample_.held.data(), next_held_);
  if (sample_.finish(held.size() + split_.end.leader_entries)) {
    split_.lane.events.add(sample_.record);
    for (const HeldOp& op : held) write(op, op.end);
  } else if (next_held_) {
    split_.lane.events.add(capture::HostOpsPassedOver{sample_.record.threads});
  }
}

// ggml calls this on the leader after each node or fused group, and before the barrier that ends it.
bool CpuLeader::on_op_done(void* self) {
  auto& leader = *static_cast<CpuLeader*>(self);
  if (!leader.has_barriers_) [[unlikely]] {
    if (!leader.started_) leader.start_at(leader.created_);
    if (op_is_done) leader.end_op(leader.done_at_);
    leader.done_at_ = Clock::now();
  }
  op_is_done = true;
  return leader.host_callback_ && leader.host_callback_(leader.host_data_);
}

[[gnu::noinline]] void CpuLeader::prepare_for_node() {
  if (!has_barriers_ && op_is_done) end_op(Clock::now());
  if (!started_) start_at(Clock::now());
}

[[gnu::noinline]] void CpuLeader::start_at(Ticks time) {
  started_ = true;
  log({time, capture::barrier_code::kStart, 0});
}

[[gnu::noinline]] void CpuLeader::log_with_wait(Ticks arrived, Ticks left, const void* pool) {
  if (pool != pool_) split_.lane.leader.add_control(capture::Control::kPool, address_of(pool_ = pool));
  write(op_is_done ? take_op(left) : HeldOp{left, capture::barrier_code::kInsideOp, 0}, arrived);
}

[[gnu::noinline]] void CpuLeader::write(const HeldOp& op, Ticks arrived) {
  if (op.experts > 0) split_.lane.leader.add_control(capture::Control::kExperts, op.experts);
  split_.lane.leader.add_barrier(arrived, op.end, op.step);
  ++split_.end.leader_entries;
}

[[gnu::noinline]] void CpuLeader::count_experts(const abi::Tensor& node) {
  const abi::Tensor* ids = node.sources[2];
  if (!ids || !ids->data) return;
  std::bitset<4096> used;
  for (int64_t token = 0; token < ids->shape[1]; ++token) {
    const char* row = static_cast<const char*>(ids->data) + static_cast<size_t>(token) * ids->strides[1];
    for (int64_t slot = 0; slot < ids->shape[0]; ++slot) {
      uint32_t expert = 0;
      std::memcpy(&expert, row + static_cast<size_t>(slot) * ids->strides[0], sizeof expert);
      if (expert < used.size()) used[expert] = true;
    }
  }
  experts_ = static_cast<uint32_t>(used.count());
}

}  // namespace opscope::record::ggml
