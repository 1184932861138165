// A run that can be read piece by piece, as often as is needed.
#pragma once

#include <functional>
#include <memory>

#include "model/trace.h"

namespace opscope::model {

// A piece that has been found, and is yet to be decoded. That is the larger part of the work, and any thread may do it.
struct PendingPiece {
  std::function<std::shared_ptr<const Trace>(bool with_ops)> decode;
  bool is_last = true;
  // Set on the last piece if steps after the window were left out. It gives those, as further pieces.
  std::function<PendingPiece()> after_window = {};
};

// Gives the next piece. It must not be called again after the last.
using PieceReader = std::function<PendingPiece()>;

// Several threads may call it at once, each with its own piece.
using Amendment = std::function<void(Trace& piece)>;

struct Source {
  // Ops outside the window may be left out, and in a long run whole pieces. The same window gives the same pieces.
  std::function<PieceReader(TimeRange window)> read;
  // Reads no more than the run's two ends.
  std::function<int64_t()> wall_ns;
  // Changes every piece that is read from now on, as when the user gives roofs. Not while the run is being read.
  std::function<void(Amendment)> amend;
};

// What a run that is still being recorded has done since it was last asked.
struct News {
  std::shared_ptr<const Trace> piece;  // null if there is none for now; never the last
  // Every step that began before this time is in this piece or an earlier one. It also advances while the program
  // idles.
  int64_t known_until_ns = 0;
  int64_t lag_ns = 0;  // from then to the present, as far as that can be told
};
// `clock_ns` is the caller's own steady clock, by which a silent capture is known to be that of an idle program.
using LiveSource = std::function<News(int64_t clock_ns)>;

inline Source source_of(const std::shared_ptr<Trace>& whole_run) {
  const auto only_piece = [whole_run] { return PendingPiece{[whole_run](bool /*with_ops*/) { return whole_run; }}; };
  return {[only_piece](TimeRange /*window*/) { return PieceReader(only_piece); },
          [whole_run] { return whole_run->run.wall_ns; }, [whole_run](const Amendment& amend) { amend(*whole_run); }};
}

}  // namespace opscope::model
