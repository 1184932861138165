// A capture's chunks, sorted out by process and stream.
#pragma once

#include <algorithm>
#include <map>

#include "capture/chunk_records.h"
#include "read/reader.h"

namespace opscope::read {

struct StreamPiece {
  capture::Bytes bytes;
  capture::Ticks base_ticks = 0;
  bool after_gap = false;  // a chunk of this process is missing since the stream's previous piece
};

struct RecordedStream {
  std::vector<StreamPiece> pieces;
  uint32_t gaps_seen = 0;
};

// Turns a process's ticks into nanoseconds since the capture began.
struct TickClock {
  int64_t origin_ns = 0;
  double ns_per_tick = 0;

  // The limit keeps sums of times from a damaged file within range.
  int64_t ns(capture::Ticks ticks) const {
    return std::max<int64_t>(origin_ns + static_cast<int64_t>(std::min(static_cast<double>(ticks) * ns_per_tick, 1e17)),
                             0);
  }
};

struct RecordedProcess {
  uint32_t index = 0;  // in the trace's processes
  TickClock clock;
  int64_t last_seen_ns = 0;
  capture::ChunkInfo last_chunk;
  uint32_t gaps = 0;
  int exit_status = 0;
  std::map<uint32_t, RecordedStream> events;  // by lane, as are the others
  std::map<uint32_t, RecordedStream> leaders;
  std::map<uint32_t, RecordedStream> workers;
  std::map<uint32_t, RecordedStream> api_calls;

  template <class... Records, class Visitor>
  void for_each_event(capture::RecordSet<Records...> wanted, Visitor&& visit) const {
    for (const auto& [lane, stream] : events) {
      for (const StreamPiece& piece : stream.pieces) capture::for_each_record(wanted, piece.bytes, visit);
    }
  }
};

struct Recording {
  std::vector<std::vector<uint8_t>> chunks;  // which the pieces point into
  std::vector<RecordedProcess> processes;
  bool is_window = false;  // of a longer run
};

// Also fills in what the chunks themselves say about the run.
Recording split_into_streams(capture::Bytes file, model::Run& run, const Progress& progress);

template <class... Handlers>
struct Overloaded : Handlers... {
  using Handlers::operator()...;
};
template <class... Handlers>
Overloaded(Handlers...) -> Overloaded<Handlers...>;

}  // namespace opscope::read
