#include "record/ggml/cpu_leader.h"

#include <utility>

namespace opscope::record::ggml {

CpuLeader::CpuLeader(SplitScope& split, const Library& library, abi::Plan& plan, bool has_barriers)
    : split_(split),
      library_(library),
      plan_(plan),
      host_callback_(std::exchange(plan.abort_callback, on_op_done)),
      host_data_(std::exchange(plan.abort_data, this)),
      has_barriers_(has_barriers) {
  split.lane.events.add(capture::HostOps{static_cast<uint32_t>(plan.threads), has_barriers});
}

CpuLeader::~CpuLeader() {
  if (!has_barriers_) close_op_without_barrier();
  plan_.abort_callback = host_callback_;
  plan_.abort_data = host_data_;
}

// ggml calls this on the leader after each node or fused group, and before the barrier that ends it.
bool CpuLeader::on_op_done(void* self) {
  auto& leader = *static_cast<CpuLeader*>(self);
  if (!leader.has_barriers_) {
    if (!leader.started_) leader.start_at(leader.created_);
    if (leader.op_done_) leader.log(leader.done_at_, leader.done_at_, leader.take_step());
    leader.done_at_ = Clock::now();
  }
  leader.op_done_ = true;
  return leader.host_callback_ && leader.host_callback_(leader.host_data_);
}

void CpuLeader::log_experts(const abi::Tensor& node) {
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
  split_.lane.leader.add_control(capture::Control::kExperts, used.count());
}

}  // namespace opscope::record::ggml
