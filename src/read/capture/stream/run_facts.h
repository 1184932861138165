// What a capture's chunks say about the run and its processes, apart from what the threads did.
#pragma once

#include <set>

#include "read/capture/stream/recording.h"

namespace opscope::read {

struct ProcessChunk {
  model::ProcessId process;  // kNone for the launcher's chunk, and for one that was seen before
  capture::ChunkInfo info;
  uint32_t gaps = 0;  // in the process's chunks so far
  bool ends_process = false;
  std::vector<capture::Piece> pieces;  // which point into the chunk
  bool is_sampled = false;             // its process has its call stacks sampled
};

// Takes chunks in the order of the file.
class RunFacts {
 public:
  ProcessChunk add_chunk(capture::Bytes records);
  // The chunks up to the next are passed over on purpose, and so are not missing.
  void note_jump();
  bool has_met_since_jump(uint64_t process_key) const;

  // Of CLOCK_MONOTONIC, when the capture began. The first call settles it.
  int64_t zero_ns();
  // Before that, for a file whose later part may have begun earlier.
  void note_origin(int64_t origin_ns);
  int64_t wall_ns();
  int64_t last_written_ns() const { return last_ns_; }
  bool has_run_end() const { return end_.has_value(); }
  bool has_processes() const { return !processes_.empty(); }
  bool has_experiments() const { return !run_.experiments.empty(); }

  // A recording without streams. It takes the readings of usage from before `until_ns` of CLOCK_MONOTONIC.
  Recording describe(int64_t until_ns, bool is_last);
  // For a recording that is thrown away, so that the next one counts them.
  void put_back_losses(const model::Run& run) {
    for (const auto& [cause, count] : run.lost) run_.count_lost(cause, count);
  }

 private:
  static constexpr uint32_t kLauncher = UINT32_MAX;

  struct Progress {
    capture::ChunkInfo last_chunk;
    uint32_t gaps = 0;
    int exit_status = 0;
    bool has_events = false;
    bool met_since_jump = true;
  };

  void take(capture::ChunkInfo info);
  void take(const capture::Piece& piece);
  void take(const capture::Property& fact);
  void take(const capture::Usage& usage);
  void take(const capture::ProcessEnd& end);
  void take(const capture::WindowBegin& begin);
  void take(const capture::WindowEnd& end);
  void take(const capture::EarlierTotal& total);
  void take(const capture::RunEnd& end);
  bool is_window() const { return opened_ns_ || kept_from_ns_; }
  int64_t last_ns() const { return closed_ns_ && is_window() ? *closed_ns_ : last_ns_; }
  void add_commands(model::Run& run) const;
  std::string why_incomplete() const;

  model::Run run_;
  std::vector<Progress> processes_;
  std::map<uint64_t, model::ProcessId> process_of_key_;
  std::vector<std::string> launcher_variables_;
  std::vector<model::Usage> usage_;
  std::optional<capture::RunEnd> end_;
  int64_t first_ns_ = INT64_MAX;
  int64_t last_ns_ = 0;
  std::optional<int64_t> zero_ns_;
  std::optional<int64_t> opened_ns_;
  std::optional<int64_t> closed_ns_;
  std::optional<int64_t> kept_from_ns_;
  std::set<uint32_t> redacted_;  // the processes that have stored only what may be
  std::set<uint32_t> closed_;    // the processes whose window has
  bool launched_ = false;
  bool has_stacks_ = false;
  bool has_jumped_ = false;
  bool misses_chunks_ = false;

  // Of the chunk that is being taken.
  ProcessChunk chunk_;
  bool is_taken_ = false;
  bool describes_process_ = false;
};

}  // namespace opscope::read
