// The log of the thread that calls ggml's CPU code. It takes part in every op, and alone says which op is running.
#pragma once

#include <optional>

#include "record/ggml/cpu_sampling.h"
#include "record/ggml/scopes.h"

namespace opscope::record::ggml {

// What the hooks of an op need of the thread that leads its graph. They run a million times a second, each time after
// weights have swept the caches, so this is small, and is reached without a pointer.
struct LeaderState {
  class CpuLeader* leader = nullptr;
  TimedOp* current = nullptr;    // is filled in as the op runs
  TimedOp* last_held = nullptr;  // while `current` is before it, ending an op is only a step to the next entry
  int32_t mul_mat_id_op = 0;
  bool op_is_done = false;     // so the next barrier ends it
  bool names_plainly = false;  // the per-node hook has nothing to do but to note the node
};
inline constinit thread_local LeaderState leading;

// While it is not 0, every thread of the process logs its barriers.
inline constinit std::atomic<int> timed_teams = 0;

class CpuLeader {
 public:
  // Without `has_barriers`, ops end where the plan's abort callback runs, and waits are not known.
  CpuLeader(SplitScope& split, const Library& library, abi::Plan& plan, bool has_barriers);
  ~CpuLeader();
  CpuLeader(const CpuLeader&) = delete;
  CpuLeader& operator=(const CpuLeader&) = delete;

  // Returns false if `begin_node` is needed.
  static bool name_plainly(const abi::Tensor* node) {
    if (!leading.names_plainly || node->op == leading.mul_mat_id_op) return false;
    leading.current->node = node;
    return true;
  }
  void begin_node(const abi::Tensor* node);

  // Returns false if `pass_barrier` is needed.
  static bool end_held_op(Ticks left) {
    if (leading.current >= leading.last_held || !leading.op_is_done) return false;
    leading.op_is_done = false;
    leading.current->end = left;
    *++leading.current = {};
    return true;
  }
  void pass_barrier(Ticks arrived, Ticks left, const void* pool);

 private:
  static bool on_op_done(void* self);
  static bool on_op_done_plainly(void* self);
  void start_at(Ticks time);
  void end_op(Ticks arrived, Ticks left);
  void write(const TimedOp& op, Ticks arrived);
  void write_entry(Ticks arrived, Ticks left, uint64_t code);

  SplitScope& split_;
  abi::Plan& plan_;
  bool (*host_callback_)(void*);
  void* host_data_;
  CpuSample sample_;
  TimedOp unheld_{};
  const void* pool_ = this;  // no pool's address, so that the first barrier names its own
  Ticks created_ = Clock::now();
  std::optional<Ticks> started_;
  Ticks done_at_ = 0;
  int next_node_ = 0;
  bool has_barriers_;
};

}  // namespace opscope::record::ggml
