// Sees through ggml's Meta backend, which `--split-mode tensor` puts above the real ones.
//
// For each token it hands those some hundreds of small graphs, and the host's speed at that decides the token's. So
// most of its splits are recorded only as a whole, and in the others, which are sampled, each part gets its records.
#pragma once

#include "record/ggml/device_backend.h"
#include "record/ggml/scopes.h"

namespace opscope::record::ggml {

// One for each instance of the Meta backend.
class TensorSplit {
 public:
  // Where a backend has no all-reduce of its own, ggml copies between the devices and adds in graphs of one node. The
  // parts proper have room for all nodes of the whole graph.
  static bool is_step_of_all_reduce(const abi::Graph& graph) { return graph.capacity == 1; }

  void begin(const DeviceSplit& whole, bool times_every_graph);
  void end();

  // Whether this backend has had a part since `begin`.
  bool has_met(const abi::Backend* backend) const {
    return std::ranges::count(members(), backend, &Member::backend) > 0;
  }
  // Around the computing of one part.
  void begin_part(abi::Backend* backend, abi::Graph& graph);
  void end_part(abi::Backend* backend, const abi::Graph& graph);

  // The Meta backend has waited for its devices.
  void after_wait(int64_t wait_start_ns) const;
  bool has_collectors() const { return has_collectors_; }

 private:
  struct Member {
    abi::Backend* backend = nullptr;
    const DeviceBackend* collector = nullptr;
  };
  static constexpr size_t kMostMembers = 16;  // as in ggml
  // A sample holds up a host that is never idle, so it needs more than the usual share of the time.
  static constexpr Budget kBudget = {.time_share = 0.002};

  std::span<const Member> members() const { return std::span(members_).first(member_count_); }
  const DeviceBackend* collector_of(abi::Backend* backend);
  bool chooses_to_sample(const DeviceSplit& whole);
  void end_all_reduce();

  Sampler sampler_{kBudget};
  std::array<Member, kMostMembers> members_{};
  size_t member_count_ = 0;
  const DeviceSplit* whole_ = nullptr;
  TensorSplitRun run_;
  Ticks submitted_ = 0;
  Ticks part_start_ = 0;
  Ticks part_end_ = 0;
  LatestKind latest_kind_;
  uint32_t lease_ = 0;
  bool has_collectors_ = true;
  bool is_second_try_ = false;
};

}  // namespace opscope::record::ggml
