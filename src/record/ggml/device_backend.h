// How a collector for one kind of device is told about that backend's splits.
#pragma once

#include "record/core/lane.h"
#include "record/ggml/library.h"

namespace opscope::record::ggml {

struct DeviceSplit {
  Lane& lane;
  const Library& library;
  const abi::Graph& graph;
  uint64_t graph_serial;  // the same for all splits of one graph
  uint64_t sampling_era;
};

struct DeviceBackend {
  std::string_view name_prefix;
  void (*begin_split)(const abi::Backend* backend, const DeviceSplit& split);
  void (*end_split)();
  void (*after_wait)();
  void (*before_free)(const abi::Backend* backend);
};

// Call it once, before any hook is installed.
void set_device_backends(std::span<const DeviceBackend* const> backends);

}  // namespace opscope::record::ggml
