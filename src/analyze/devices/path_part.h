// What a moment of the critical path is spent on, and what a device may wait for.
#pragma once

#include <compare>
#include <string>

#include "model/catalog.h"

namespace opscope::analyze {

struct PathPart {
  enum class Kind : uint8_t {
    kDevice,
    kAllReduce,
    kCopy,
    kLaunch,  // in a graph, while nothing that the path needs is running: launches, wake-ups and the network
    kHostSplit,
    kHost,  // between graphs
  };

  Kind kind = Kind::kHost;
  model::StringId backend{};  // only of a device, or of a split on the host

  auto operator<=>(const PathPart&) const = default;

  // Such as `CUDA1` or `launch gaps`.
  std::string name(const model::Catalog& catalog) const {
    switch (kind) {
      case Kind::kDevice: return catalog.strings[backend];
      case Kind::kAllReduce: return "all-reduce";
      case Kind::kCopy: return "copies";
      case Kind::kLaunch: return "launch gaps";
      case Kind::kHostSplit: return catalog.strings[backend] + " splits";
      default: return "host";
    }
  }
};

inline bool is_all_reduce(const model::Catalog& catalog, const model::OpGroup& group) {
  return catalog.strings[catalog.graphs[group.graph].tensors[group.nodes.front()].op] == model::kAllReduce;
}

}  // namespace opscope::analyze
