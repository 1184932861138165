// Cuts a capture into recordings that each decode within a bounded memory.
#pragma once

#include "read/capture/stream/backlog.h"
#include "read/capture/stream/chunk_finder.h"

namespace opscope::read {

// It reads a short capture from its first chunk to its last. Of a long one with a window it reads three stretches: the
// head, where models are loaded and contexts made; the window, with the definitions that it refers to; and the tail,
// which says how the run ended.
//
// Calls of the C API and experiments refer to anything earlier, so nothing is cut once one of those has been met.
class Cutter {
 public:
  Cutter(const capture::StoredBytes& file, model::TimeRange window, size_t piece_bytes);

  // Not again after the last. Throws if the file has no sound chunk.
  Recording next();
  // In place of `next`.
  int64_t read_wall_ns();

  // If so, `next` leaves out the remaining steps and gives the last recording.
  bool is_past_window() const { return stretch_ == Stretch::kTail; }
  // A copy that goes on with those steps instead, in small recordings, since only the first few may be wanted.
  Cutter without_window() const;

  bool can_cut() const { return !backlog_.has_api_calls() && !facts_.has_experiments(); }
  double fraction_read() const { return static_cast<double>(scanner_.offset()) / static_cast<double>(file_bytes_); }

 private:
  enum class Stretch : uint8_t { kHead, kWindow, kTail };

  bool read_chunk();
  void take(capture::Bytes records);
  bool jumps_to_window();
  size_t tail_offset() const;
  void read_tail();
  void choose_cut();
  Recording cut_at(int64_t cut_ns, bool is_last);
  void add_damage(model::Run& run) const;
  int64_t monotonic(int64_t ns);

  capture::ChunkScanner scanner_;
  ChunkFinder finder_;
  size_t file_bytes_;
  model::TimeRange window_;
  size_t piece_bytes_;
  bool may_skip_;
  RunFacts facts_;
  Backlog backlog_;

  Stretch stretch_ = Stretch::kHead;
  size_t head_end_ = 0;
  std::optional<int64_t> cut_ns_;
  int64_t written_ns_ = 0;  // when the last chunk of the latest recording was
  bool is_first_ = true;
  bool has_chunks_ = false;
  bool has_skipped_ = false;
  bool ends_stretch_ = false;  // the next chunk does not follow on from those that are held
};

}  // namespace opscope::read
