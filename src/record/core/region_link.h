// This process's place in a region, and what it asks of the writer through it.
#pragma once

#include <optional>

#include "drain/region.h"

namespace opscope::record {

// Maps the head of the region of the launcher that records into this capture, if one is within reach. The rest would
// count against `ulimit -v` in every shell and tool of the command.
void join_launchers_region(std::string_view capture_path);
// Maps the rest at the first call. Null if there is no such region.
drain::Region* map_launchers_region();
// If the library is one of `capture::kFrameworks`. No other thread may be mapping the rest of the region.
void tell_launcher_of_framework(std::string_view file_name);
// For the handler that runs in a forked child, which may be the first of a new PID namespace.
void check_pid_namespace_after_fork();
// How that region's writer names this process; 0 if that cannot be told.
uint32_t pid_for_writer_of(const drain::Region& region);

struct RegionLink {
  // Takes a free slot and opens its gate if the window allows. Nothing if all slots are taken.
  static std::optional<RegionLink> claim(drain::Region& region, drain::ProcessSetup setup);

  // Waits a short time at most. Safe in a signal handler.
  void flush_and_wait() const;

  drain::Region* region;
  drain::ProcessSlot* slot;
  uint32_t slot_index;
};

// From the variables that the launcher or the user has set.
drain::ProcessSetup configured_setup();

}  // namespace opscope::record
