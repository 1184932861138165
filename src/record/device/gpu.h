// All that the collector needs from a vendor's driver. CUDA implements it; HIP's calls correspond one to one.
#pragma once

#include <span>
#include <string_view>

#include "capture/device_records.h"

namespace opscope::record::device {

// The driver's handles.
using GpuStream = void*;
using GpuFunction = void*;
using GpuGraph = void*;
using GpuGraphNode = void*;
using GpuExecutable = void*;

struct KernelFacts {
  std::string_view name;
  int32_t registers = -1;
  int32_t static_shared_bytes = -1;
};

class KernelCatalogue {
 public:
  // The name is valid until the next call.
  virtual KernelFacts describe(GpuFunction function) = 0;

 protected:
  ~KernelCatalogue() = default;
};

// A split may fork into this many streams. ggml's CUDA backend has no more.
constexpr uint32_t kMostStreams = 8;

struct OpEnd {
  GpuGraphNode node = nullptr;
  uint32_t stream = 0;  // among its split's
};

// A graph, and where the stamps go in its clone.
struct StampPlaces {
  GpuGraph graph = nullptr;
  uint32_t first_slot = 0;  // for its start; the ends of its ops follow. A split's first also stamps the split's start
  std::span<const OpEnd> op_ends;
};

// One backend's view of its device. Stamps go to slots in the device's own memory, which is fastest, and the end
// stamp copies them out. Every call only queues work; a false or null result leaves the program unaffected.
class Gpu : public KernelCatalogue {
 public:
  static constexpr uint32_t kSlots = 32'768;

  virtual ~Gpu() = default;

  virtual uint32_t device_index() const = 0;
  // Whether the calling thread's launches go to this device.
  virtual bool is_current() const = 0;

  // `tag` shows in the vendor's trace of the stamp, and is otherwise 0.
  virtual bool stamp_start(GpuStream stream, uint32_t tag, bool before_graph) = 0;
  virtual bool stamp(GpuStream stream, uint32_t slot) = 0;
  virtual bool stamp_end(GpuStream stream, uint32_t tag, std::span<uint64_t> out, bool after_graph) = 0;

  // The one node that a capturing stream's next work would follow, or null if there is not just one.
  virtual GpuGraphNode last_captured_node(GpuStream stream) = 0;
  // A copy with stamps, to be launched on that stream. `outdated`, if not null, is an earlier clone, which is brought
  // up to date or else destroyed.
  virtual GpuExecutable clone_with_stamps(const StampPlaces& places, GpuExecutable outdated, GpuStream stream) = 0;
  // What each stamp in a clone slows the program by.
  virtual double side_stamp_cost_ns() const = 0;
  virtual void destroy_executable(GpuExecutable executable) = 0;
  virtual void destroy_graph(GpuGraph graph) = 0;
};

}  // namespace opscope::record::device
