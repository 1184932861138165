#include "record/ggml/cpu_leader.h"

#include <bitset>
#include <utility>

namespace opscope::record::ggml {
namespace {

namespace code = capture::barrier_code;

uint32_t count_experts(const abi::Tensor& node) {
  const abi::Tensor* ids = node.sources[2];
  if (!ids || !ids->data) return 0;
  std::bitset<4096> used;
  for (int64_t token = 0; token < ids->shape[1]; ++token) {
    const char* row = static_cast<const char*>(ids->data) + static_cast<size_t>(token) * ids->strides[1];
    for (int64_t slot = 0; slot < ids->shape[0]; ++slot) {
      uint32_t expert = 0;
      std::memcpy(&expert, row + static_cast<size_t>(slot) * ids->strides[0], sizeof expert);
      if (expert < used.size()) used[expert] = true;
    }
  }
  return static_cast<uint32_t>(used.count());
}

}  // namespace

CpuLeader::CpuLeader(SplitScope& split, const Library& library, abi::Plan& plan, bool has_barriers)
    : split_(split),
      plan_(plan),
      host_callback_(plan.abort_callback),
      host_data_(std::exchange(plan.abort_data, this)),
      sample_(split, plan.threads, has_barriers),
      has_barriers_(has_barriers) {
  plan.abort_callback = has_barriers && !host_callback_ ? on_op_done_plainly : on_op_done;
  leading = {this, sample_.held.empty() ? &unheld_ : sample_.held.data(), nullptr, library.mul_mat_id_op};
  *leading.current = {};
  if (sample_.record.has_barriers) timed_teams.fetch_add(1, std::memory_order_relaxed);
  if (sample_.held.empty()) split.lane.events.add(sample_.record);
}

CpuLeader::~CpuLeader() {
  if (!has_barriers_ && leading.op_is_done) end_op(done_at_, Clock::now());
  const TimedOp* end_of_held = std::exchange(leading, {}).current;
  if (sample_.record.has_barriers) timed_teams.fetch_sub(1, std::memory_order_relaxed);
  plan_.abort_callback = host_callback_;
  plan_.abort_data = host_data_;
  if (sample_.held.empty()) {
    sample_.finish(split_.end.leader_entries);
    return;
  }
  const std::span<const TimedOp> held(sample_.held.data(), end_of_held);
  if (!sample_.finish(held.size()) || !started_) {
    split_.lane.events.add(capture::HostOpsPassedOver{sample_.record.threads});
    return;
  }
  split_.lane.events.add(sample_.record);
  write_entry(*started_, *started_, code::kStart);
  for (const TimedOp& op : held) write(op, op.end);
}

// ggml calls these on the leader after each node or fused group, and before the barrier that ends it.
bool CpuLeader::on_op_done_plainly(void* /*self*/) {
  leading.op_is_done = true;
  return false;
}

bool CpuLeader::on_op_done(void* self) {
  auto& leader = *static_cast<CpuLeader*>(self);
  if (!leader.has_barriers_) {
    if (!leader.started_) leader.start_at(leader.created_);
    if (leading.op_is_done) leader.end_op(leader.done_at_, leader.done_at_);
    leader.done_at_ = Clock::now();
  }
  leading.op_is_done = true;
  return leader.host_callback_ && leader.host_callback_(leader.host_data_);
}

void CpuLeader::start_at(Ticks time) {
  started_ = time;
  if (sample_.held.empty()) write_entry(time, time, code::kStart);
  leading.names_plainly = has_barriers_;
  if (has_barriers_ && !sample_.held.empty()) leading.last_held = &sample_.held.back();
}

void CpuLeader::begin_node(const abi::Tensor* node) {
  if (!has_barriers_ && leading.op_is_done) end_op(done_at_, Clock::now());
  if (!started_) start_at(Clock::now());
  leading.current->node = node;
  if (node->op == leading.mul_mat_id_op) leading.current->experts = count_experts(*node);
}

void CpuLeader::pass_barrier(Ticks arrived, Ticks left, const void* pool) {
  if (!has_barriers_) return;
  if (!started_) start_at(created_);
  if (!sample_.record.has_barriers) return leading.op_is_done ? end_op(left, left) : void();
  if (pool != pool_) split_.lane.leader.add_control(capture::Control::kPool, address_of(pool_ = pool));
  leading.op_is_done ? end_op(arrived, left) : write_entry(arrived, left, code::kInsideOp);
}

void CpuLeader::end_op(Ticks arrived, Ticks left) {
  leading.op_is_done = false;
  leading.current->end = left;
  if (sample_.held.empty()) {
    write(unheld_, arrived);
  } else if (leading.current != &sample_.held.back()) {
    ++leading.current;
  }
  *leading.current = {};
}

void CpuLeader::write(const TimedOp& op, Ticks arrived) {
  const abi::Graph& graph = split_.graph;
  int index = op.node ? next_node_ : graph.node_count;
  while (index < graph.node_count && graph.nodes[index] != op.node) ++index;
  if (op.experts > 0) split_.lane.leader.add_control(capture::Control::kExperts, op.experts);
  write_entry(arrived, op.end,
              index == graph.node_count
                  ? code::kUnnamedOp
                  : code::kNode + static_cast<uint64_t>(index - std::exchange(next_node_, index + 1)));
}

void CpuLeader::write_entry(Ticks arrived, Ticks left, uint64_t code) {
  split_.lane.leader.add_barrier(arrived, left, code);
  ++split_.end.leader_entries;
}

}  // namespace opscope::record::ggml
