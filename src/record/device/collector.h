// Times one backend's splits on its device. The vendor's hooks tell it what the backend does.
#pragma once

#include <memory>

#include "record/device/launch_plan.h"
#include "record/device/node_hook.h"
#include "record/device/sampler.h"
#include "record/device/stamp_ring.h"
#include "record/ggml/device_backend.h"

namespace opscope::record::device {

// ggml lets one thread at a time use a backend, so nothing here is shared.
class Collector {
 public:
  // `connect` is called at the first launch, when the backend's device is the current one, and may return null.
  using Connect = std::unique_ptr<Gpu> (*)(StampRing& ring);
  Collector(Connect connect, StampRing& ring, Mode mode) : connect_(connect), ring_(ring), mode_(mode) {}
  ~Collector();
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;

  void begin_split(const ggml::DeviceSplit& split);
  void end_split();

  void before_launch(GpuStream stream);
  void after_launch(Launch launch);

  void capture_began(GpuStream stream);
  void capture_ending();
  void capture_ended(GpuGraph graph);
  void executable_set(GpuExecutable executable, GpuGraph graph);
  // Either handle may be null. An executable that was edited no longer matches its graph, and is forgotten too.
  void forget(GpuExecutable executable, GpuGraph graph);
  // For when the parameters of some graph's nodes have changed, which its clone knows nothing of.
  void outdate_clones();
  // What to launch in the executable's place.
  GpuExecutable before_graph_launch(GpuExecutable executable, GpuStream stream);
  // The replacement would not launch, and the original is launched after all.
  void clone_failed(GpuExecutable executable);

 private:
  struct CapturedGraph {
    GpuGraph graph = nullptr;
    GpuExecutable executable = nullptr;
    GpuExecutable clone = nullptr;
    LaunchPlan plan;
    std::vector<GpuGraphNode> op_ends;
    bool can_clone = true;
    bool clone_is_current = false;
  };

  // What is known of the open split.
  struct Split {
    Lane* lane = nullptr;
    const ggml::Library* library = nullptr;
    const ggml::abi::Graph* graph = nullptr;
    uint64_t graph_serial = 0;
    uint64_t kind = 0;
    capture::DeviceSplit record;
    GpuStream stream = nullptr;
    uint32_t ops = 0;
    bool began = false;
    bool stamped = false;
    bool capturing = false;
    bool several_streams = false;
    GpuExecutable timed_graph = nullptr;
    GpuExecutable clone_afterwards = nullptr;
  };

  bool connect();
  Sampler::Choice begin_work(GpuStream stream, bool as_graph);
  void take_ticket(bool stamp_on_stream);
  void end_op();
  void follow_nodes();
  CapturedGraph* find(GpuExecutable executable);
  bool build_clone(CapturedGraph& captured);
  void write_launch_times();
  uint32_t tag() const { return mode_ == Mode::kExact ? split_.record.ticket % capture::kTicketModulus : 0; }

  Connect connect_;
  StampRing& ring_;
  Mode mode_;
  std::unique_ptr<Gpu> gpu_;
  bool tried_to_connect_ = false;
  Sampler sampler_;
  Split split_;
  NodeFollower nodes_{[](void* self) { static_cast<Collector*>(self)->end_op(); }, this};
  LaunchPlan plan_;
  std::vector<Ticks> launch_times_;
  CapturedGraph capture_;  // the latest, until an executable takes it
  std::vector<CapturedGraph> executables_;
};

}  // namespace opscope::record::device
