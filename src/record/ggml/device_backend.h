// How a collector for one kind of device is told about that backend's splits.
#pragma once

#include <functional>

#include "record/core/lane.h"
#include "record/ggml/library.h"
#include "record/ggml/sampler.h"

namespace opscope::record::ggml {

// Has the backend compute a graph, with any further arguments as the program gave them.
using Compute = std::function<int(abi::Graph&)>;

// What the collectors share while they compute the parts of one tensor split. They sample all of its parts or none.
struct TensorSplitRun {
  bool is_sampled = false;
  bool launched_plain_kernels = false;  // rather than only graphs of the device's
  bool built_clones = false;            // which held the devices up
  SampleCost cost = {};
};

struct DeviceSplit {
  Lane& lane;
  const Library& library;
  abi::Graph& graph;
  uint64_t graph_serial;  // the same for all splits of one graph
  uint64_t sampling_era;
  size_t queued_upload_bytes = 0;  // by this thread, since its last split or wait
  TensorSplitRun* part_of = nullptr;
};

struct DeviceBackend {
  std::string_view name_prefix;
  // Returns false if the collector has no hold on this backend; `end_split` is then not called.
  bool (*begin_split)(const abi::Backend* backend, const DeviceSplit& split);
  void (*end_split)();
  // In place of `end_split`, some time after an exception of the host's has left the split. Its graph may be gone.
  void (*abandon_split)();
  void (*after_wait)(const abi::Backend* backend, int64_t wait_start_ns);
  void (*before_free)(const abi::Backend* backend);
  bool times_parts = false;  // of a tensor split
  // Either may be null. The first is called in a sampled tensor split, once all of an all-reduce has been queued. The
  // second is called after the last part of any.
  void (*end_all_reduce)(const abi::Backend* backend, Lane& lane) = nullptr;
  void (*end_parts)(const abi::Backend* backend) = nullptr;
};

// Null if there is no collector for a backend of this name.
const DeviceBackend* find_device_backend(std::string_view name);

// What computes the splits that no collector takes, if the user has asked for that.
struct Stepping {
  int (*compute)(abi::Backend* backend, const DeviceSplit& split, const Compute& original);
  void (*before_free)(const abi::Backend* backend);
};

// A split that an experiment computes in its own way.
struct TakenSplit {
  const DeviceSplit& split;
  std::string_view backend;
  bool is_on_host;
  Compute compute_and_wait;
};
using Takeover = int(const TakenSplit& taken);
// Set before any hook is installed, and null in the default recorder.
inline Takeover* takeover = nullptr;

// Call it before any hook is installed. `step` may be null.
void set_device_backends(std::span<const DeviceBackend* const> backends, const Stepping* step, bool times_every_graph);

}  // namespace opscope::record::ggml
