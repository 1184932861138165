// Times one backend's splits on its device. The vendor's hooks tell it what the backend does.
#pragma once

#include <memory>
#include <optional>

#include "record/device/graph_store.h"
#include "record/device/mode.h"
#include "record/device/node_hook.h"
#include "record/device/stamp_pacer.h"
#include "record/device/stamp_ring.h"
#include "record/ggml/device_backend.h"
#include "record/ggml/sampler.h"

namespace opscope::record::device {

// ggml lets one thread at a time use a backend, so nothing here is shared.
class Collector {
 public:
  // `connect` is called at the first launch, when the backend's device is the current one, and may return null.
  using Connect = std::unique_ptr<Gpu> (*)(StampRing& ring);
  Collector(Connect connect, StampRing& ring, Mode mode) : connect_(connect), ring_(ring), mode_(mode) {}

  // `unseen_changes` counts the times at which the program may have changed a graph without a collector seeing it.
  void begin_split(const ggml::DeviceSplit& split, uint32_t unseen_changes);
  void end_split();
  void abandon_split();
  bool is_in_split() const { return is_in_split_; }
  // Since the open split began.
  bool has_lost_hooks() const { return withdrawals() != withdrawals_; }
  // Call it as the wait ends.
  void saw_wait(int64_t start_ns);

  // For a tensor split, as in `ggml::DeviceBackend`.
  void end_all_reduce(Lane& lane);
  void end_parts();

  void before_launch(GpuStream stream);
  void after_launch(Launch launch);

  void capture_began(GpuStream stream);
  void capture_ending();
  void capture_ended(GpuGraph graph);
  // Null until the device has been reached.
  GraphStore* graphs() { return graphs_ ? &*graphs_ : nullptr; }
  // What to launch in the executable's place.
  GpuExecutable before_graph_launch(GpuExecutable executable, GpuStream stream);
  // That replacement would not launch.
  void clone_failed(GpuExecutable executable);

 private:
  // What is known of the open split.
  struct Split {
    Lane* lane = nullptr;
    const ggml::Library* library = nullptr;
    const ggml::abi::Graph* graph = nullptr;
    uint64_t graph_serial = 0;
    uint64_t sampling_era = 0;
    capture::DeviceSplit record;
    ggml::TensorSplitRun* part_of = nullptr;
    GpuStream stream = nullptr;  // that it begins and ends on
    uint32_t op_stream = 0;      // of the latest launch, in `streams_`
    uint32_t stream_count = 0;
    uint32_t first_slot = capture::stamp::kOpsStart;
    uint32_t next_slot = capture::stamp::kOpsStart;
    uint32_t next_captured_slot = capture::stamp::kOpsStart;
    bool follows_uploads = false;
    bool began = false;
    bool stamped = false;
    bool capturing = false;
    bool op_is_open = false;
    bool unsupported = false;
    bool clone_afterwards = false;
  };

  // The parts of a sampled tensor split put their stamps one after another, and one kernel copies them all out. One for
  // each part would take the host longer than the part itself does.
  struct SharedSlots {
    uint64_t ticket = 0;  // 0 until a part has been stamped
    uint32_t next_slot = capture::stamp::kOpsStart;
    GpuStream stream = nullptr;
  };

  void catch_up(uint32_t unseen_changes);
  bool connect();
  bool awaits_capture();
  bool build_before_launch(CapturedGraph& captured);
  ggml::Sampler::Choice begin_work(GpuStream stream, bool as_graph);
  void take_ticket(bool stamp_on_stream);
  void move_to_stream(GpuStream stream);
  void end_op();
  bool shares_slots() const { return split_.part_of && mode_ != Mode::kExact; }
  void end_shared_stamps();
  void open_all_reduce();
  void begin_graphs(GpuExecutable first, GpuStream stream);
  void stamp_end();
  void announce_ops();
  void write_launch_times();
  void build_clones();
  uint32_t tag_of(uint64_t ticket) const { return mode_ == Mode::kExact ? ticket % capture::kTicketModulus : 0; }

  Connect connect_;
  StampRing& ring_;
  Mode mode_;
  std::unique_ptr<Gpu> gpu_;
  std::optional<GraphStore> graphs_;
  bool tried_to_connect_ = false;
  bool is_in_split_ = false;
  bool device_is_in_doubt_ = false;
  int64_t latest_wait_ns_ = 0;
  ggml::LatestKind latest_kind_;
  uint32_t withdrawals_ = 0;
  uint32_t lease_ = 0;
  uint32_t unseen_changes_ = 0;
  std::optional<int64_t> unknown_since_ns_;  // while every graph is one whose capture was not seen
  ggml::Sampler sampler_;
  StampPacer pacer_;
  Split split_;
  SharedSlots shared_;
  capture::DeviceSplit all_reduce_;  // that would follow the latest part
  NodeFollower nodes_{[](void* self) { static_cast<Collector*>(self)->end_op(); }, this};
  // These are the open split's, and stand apart so that they keep their memory.
  std::array<GpuStream, kMostStreams> streams_{};
  LaunchPlan plan_;
  std::vector<Ticks> launch_times_;
  std::vector<GpuExecutable> launched_graphs_;
};

}  // namespace opscope::record::device
