// A quick first look at one process's chunks, which finds what the cutting into pieces must know.
#pragma once

#include "read/capture/stream/run_facts.h"

namespace opscope::read {

// All times here are of CLOCK_MONOTONIC. A step is a call, or a graph outside any call.
struct SkimmedChunk {
  struct Part {
    uint32_t lane = 0;
    capture::StreamKind kind = capture::StreamKind::kEvents;
    StreamPiece piece;  // without definitions
    int64_t time_ns = 0;
    size_t decoded_bytes = 0;  // an estimate of the memory that it takes as spans and ops
  };

  model::ProcessId process;
  uint32_t segment = 0;
  int64_t written_ns = 0;
  size_t steps_begun = 0;
  std::vector<Part> parts;
  std::set<uint32_t> graphs;  // that its splits name
  std::set<uint64_t> plans;
};

class Skimmer {
 public:
  SkimmedChunk skim(const ProcessChunk& chunk);

  // When the oldest step that has not ended began; INT64_MAX if there is none.
  int64_t open_since_ns() const;
  // The same, where a step also lasts until the program has waited for the work that it gave a device.
  int64_t busy_since_ns() const { return std::min(open_since_ns(), unawaited_since_ns_); }
  void forget_open_steps() {
    steps_.clear();
    unawaited_since_ns_ = INT64_MAX;
  }

  Definitions definitions;
  QueueNumbers queue_numbers;

 private:
  struct StreamState {
    uint32_t gaps_seen = 0;
    uint64_t pool = 0;
    uint64_t thread_index = 0;
  };
  struct LatestStep {
    int64_t start_ns = 0;
    bool in_call = false;
    bool in_graph = false;
  };

  void skim_events(const capture::Piece& piece, const TickClock& clock, SkimmedChunk& chunk, SkimmedChunk::Part& part);

  std::map<std::pair<uint32_t, capture::StreamKind>, StreamState> streams_;
  std::map<uint32_t, LatestStep> steps_;  // by lane
  std::set<uint64_t> asynchronous_backends_;
  int64_t unawaited_since_ns_ = INT64_MAX;
};

}  // namespace opscope::read
