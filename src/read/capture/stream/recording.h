// The records of one piece of a capture, sorted by process and stream. It needs nothing else to be decoded.
#pragma once

#include <map>
#include <memory>

#include "base/digest.h"
#include "capture/chunk_records.h"
#include "model/trace.h"
#include "read/capture/stream/definitions.h"

namespace opscope::read {

struct StreamPiece {
  std::shared_ptr<const std::vector<uint8_t>> storage;
  capture::Bytes bytes;
  capture::Ticks base_ticks = 0;
  // What a barrier stream's earlier pieces last said.
  uint64_t pool = 0;
  uint64_t thread_index = 0;
  bool after_gap = false;  // a chunk of this process is missing since the stream's previous piece
  bool is_repeat = false;  // an earlier recording had it too, and has counted its faults

  static StreamPiece holding(std::vector<uint8_t> contents) {
    StreamPiece piece;
    piece.storage = std::make_shared<const std::vector<uint8_t>>(std::move(contents));
    piece.bytes = *piece.storage;
    return piece;
  }
};

struct RecordedStream {
  std::vector<StreamPiece> pieces;
};

// Turns a process's ticks into nanoseconds since the capture began.
struct TickClock {
  int64_t origin_ns = 0;
  double ns_per_tick = 0;

  // By the chunk's two readings of both clocks. The result counts from `zero_ns` of CLOCK_MONOTONIC.
  static TickClock of(const capture::ChunkInfo& chunk, int64_t zero_ns = 0) {
    const auto span_ns = static_cast<double>(std::max<int64_t>(chunk.now_ns - chunk.origin_ns, 0));
    return {chunk.origin_ns - zero_ns, span_ns / static_cast<double>(std::max<capture::Ticks>(chunk.now_ticks, 1))};
  }
  // The limit keeps sums of times from a damaged file within range.
  int64_t ns(capture::Ticks ticks) const {
    return std::max<int64_t>(origin_ns + static_cast<int64_t>(std::min(static_cast<double>(ticks) * ns_per_tick, 1e17)),
                             0);
  }
  capture::Ticks ticks(int64_t ns) const {
    const double count = static_cast<double>(ns - origin_ns) / std::max(ns_per_tick, 1e-3);
    return static_cast<capture::Ticks>(std::clamp(count, 0.0, 1e19));
  }
};

// Numbers the queues of each backend from 1, as in `CUDA0 queue 2`.
class QueueNumbers {
 public:
  // A queue that is new gets its backend's next number.
  int number_of(uint64_t handle, std::string_view backend) {
    std::map<uint64_t, int>& numbers = of_backend_[std::string(backend)];
    return numbers.try_emplace(handle, numbers.size() + 1).first->second;
  }

 private:
  std::map<std::string, std::map<uint64_t, int>> of_backend_;
};

struct RecordedProcess {
  static constexpr capture::Ticks kForever = UINT64_MAX;

  model::ProcessId index = 0;
  TickClock clock;
  int64_t last_seen_ns = 0;
  capture::ChunkInfo last_chunk;
  uint32_t gaps = 0;
  // In ticks, because each piece has its own estimate of their length, and neighbours must agree on their border.
  capture::Ticks own_from = 0;
  capture::Ticks own_until = kForever;
  QueueNumbers queue_numbers;                 // of the whole run so far, so that a queue has one name in all pieces
  std::vector<GraphRecords> graphs;           // those that its splits name, with each base before its variants
  std::map<uint32_t, RecordedStream> events;  // by lane, as are the others
  std::map<uint32_t, RecordedStream> leaders;
  std::map<uint32_t, RecordedStream> workers;
  std::map<uint32_t, RecordedStream> api_calls;

  // For something that had this handle from this time on. It is never 0.
  uint64_t serial_of(uint64_t handle, uint64_t since) const {
    const std::array<uint64_t, 3> parts = {index, handle, since};
    return base::digest_of({reinterpret_cast<const char*>(parts.data()), sizeof parts}) | 1;
  }
  std::map<uint32_t, RecordedStream>& streams_of(capture::StreamKind kind) {
    return kind == capture::StreamKind::kEvents   ? events
           : kind == capture::StreamKind::kLeader ? leaders
           : kind == capture::StreamKind::kApi    ? api_calls
                                                  : workers;
  }
  template <class... Records, class Visitor>
  void for_each_event(capture::RecordSet<Records...> wanted, Visitor&& visit) const {
    for (const auto& [lane, stream] : events) {
      for (const StreamPiece& piece : stream.pieces) capture::for_each_record(wanted, piece.bytes, visit);
    }
  }
};

struct Recording {
  model::Run run;  // as far as the chunks themselves tell. It counts as lost only what no earlier piece has
  std::vector<model::Usage> usage;
  std::vector<RecordedProcess> processes;
  bool is_window = false;  // the recorder was on for only a part of the program's life
  bool is_first = true;
  bool is_last = true;
};

template <class... Handlers>
struct Overloaded : Handlers... {
  using Handlers::operator()...;
};
template <class... Handlers>
Overloaded(Handlers...) -> Overloaded<Handlers...>;

}  // namespace opscope::read
