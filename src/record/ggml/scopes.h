// The graph and the split that the calling thread is computing.
#pragma once

#include <algorithm>
#include <utility>

#include "record/core/outermost.h"
#include "record/core/session.h"
#include "record/ggml/library.h"

namespace opscope::record::ggml {

class SplitScope;
class TensorSplit;

struct ThreadScopes {
  const void* call = nullptr;  // markers for `Outermost`
  const void* graph = nullptr;
  const void* split = nullptr;
  const void* transfer = nullptr;
  SplitScope* open_split = nullptr;
  TensorSplit* tensor_split = nullptr;  // if the open split is one
  void (*abandon_split)() = nullptr;    // while a collector has one open
  size_t queued_upload_bytes = 0;
  uint64_t graph_serial = 0;
  uint64_t layout_serial = 0;  // of the open graph
  Ticks building_since = 0;    // the next graph, outside any call
  abi::Tensor* const* node_after_split = nullptr;
};
inline constinit thread_local ThreadScopes this_thread;

// For calls that no split makes, and which therefore show that an exception has left any that is still open.
inline void drop_abandoned_split() {
  if (auto* abandon = std::exchange(this_thread.abandon_split, nullptr)) abandon();
}

// A collector's split hands no graph to a backend. So a call that does is in no other, however deep its frame is.
inline void leave_abandoned_graph() {
  if (this_thread.abandon_split) this_thread.graph = this_thread.split = nullptr;
  drop_abandoned_split();
}

// The backends that this thread has given work since it last waited for them. ggml waits a dozen times a token for
// one that has none, and those waits are not worth their records.
class BusyBackends {
 public:
  void add(const abi::Backend* backend) {
    if (has(backend)) return;
    auto* vacant = std::ranges::find(backends_, nullptr);
    *(vacant != backends_.end() ? vacant : &backends_[next_++ % backends_.size()]) = backend;
  }
  bool has(const abi::Backend* backend) const { return std::ranges::find(backends_, backend) != backends_.end(); }
  // Returns whether it was busy.
  bool remove(const abi::Backend* backend) {
    auto* found = std::ranges::find(backends_, backend);
    return found != backends_.end() && std::exchange(*found, nullptr);
  }

 private:
  std::array<const abi::Backend*, 16> backends_{};
  size_t next_ = 0;
};
inline constinit thread_local BusyBackends busy_backends;

// Counts the points after which graphs like earlier ones belong to another phase, and so need samples of their own.
inline constinit thread_local uint64_t sampling_era = 0;

// The lane for an event that opens no scope.
inline Lane* event_lane() { return begin_activity(!this_thread.call && !this_thread.graph); }

// Records a task that began at `start` and ends now.
inline void log_task(capture::TaskKind kind, Ticks start) {
  const Ticks end = Clock::now();
  if (Lane* lane = event_lane()) lane->events.add(capture::Task{start, end - start, kind});
}

// Records a graph's begin and end, unless it is inside another. Inside a call, the call keeps the window open.
class GraphScope {
 public:
  __attribute__((always_inline)) explicit GraphScope(uint64_t layout_serial = 0)
      : outermost_(this_thread.graph), lane_(begin(layout_serial, nullptr)), open_(lane_ && !this_thread.call) {}
  // For a split, which may come from a scheduler that has no hook, as in Ollama. The scheduler's splits are consecutive
  // views of one list of nodes, so a split that starts where the last one ended goes on with the same graph.
  __attribute__((always_inline)) explicit GraphScope(const abi::Graph& split)
      : outermost_(this_thread.graph), lane_(begin(0, &split)), open_(lane_ && !this_thread.call) {}
  ~GraphScope();
  GraphScope(const GraphScope&) = delete;
  GraphScope& operator=(const GraphScope&) = delete;

 private:
  Lane* begin(uint64_t layout_serial, const abi::Graph* split) const;

  Outermost outermost_;
  Lane* lane_;
  OpenScope open_;
};

// Records a split's begin, its nodes and its end. Use it only inside a GraphScope and while `this_thread.split` is
// held.
class SplitScope {
 public:
  enum class Nodes : uint8_t {
    kFirst,  // so that a program killed in a long graph has its ops named
    kLast,   // while the device is busy, when it costs nothing
  };

  SplitScope(Lane& lane, const Library& library, uint64_t backend, const abi::Graph& graph, Nodes when);
  ~SplitScope();
  SplitScope(const SplitScope&) = delete;
  SplitScope& operator=(const SplitScope&) = delete;

  Lane& lane;
  uint64_t backend;
  const abi::Graph& graph;
  capture::SplitEnd end;

 private:
  const Library& library_;
  Nodes when_;
};

}  // namespace opscope::record::ggml
