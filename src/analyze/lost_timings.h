#pragma once

#include <fmt/format.h>

#include "model/run.h"

namespace opscope::analyze {

// Why the times of a file's phases may be wrong, so that no limit may pass on them; empty if they are sound. A loss of
// detail within a graph, such as `splits_without_ops`, leaves them so.
inline std::string lost_timings(const model::Run& run) {
  for (const char* cause : {"unparsed_lines", "unparsed_records", "malformed_records", "unreadable_bytes",
                            "dropped_records", "missing_chunks"}) {
    if (const auto lost = run.lost.find(cause); lost != run.lost.end())
      return fmt::format("some of its data is lost ({}: {}); `opscope report` says more", cause, lost->second);
  }
  return "";
}

}  // namespace opscope::analyze
