// How processes find a launcher's region, and how its writer knows when the last of them is gone.
//
// The region is a file in memory that the writer holds open, and that others reach through /proc. Each user takes a
// shared lock on the file before mapping it. Such a lock belongs to the open file, which a mapping keeps alive after
// its descriptor is closed, in forked children too. So the writer can lock the file for itself exactly when nobody has
// it mapped, and a process that comes later still is refused and records by itself.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <string>

#include "drain/region.h"

namespace opscope::drain {

// Returns the descriptor of a new region, or -1.
int create_region_file();
// As far as `capture_path`.
constexpr size_t kRegionHeadBytes = offsetof(Region, more_settings);
// Both return null on failure. Extending a mapping of the head needs no descriptor, and may move it.
Region* map_region(int file, size_t bytes);
Region* extend_to_whole_region(Region* head);

// For `kRegionVariable`: the place at which the process `holder` has that descriptor open.
std::string region_address(int file, pid_t holder);
// The path in an address, if that is a region's as this process sees it; else null.
const char* path_of_region(const char* address);
// Returns a descriptor that counts as a user of the region, or -1 if the address leads to no region that has a writer.
int open_region_as_user(const char* address);

// For the writer. Once this has returned true, the region gets no more users.
bool close_region_if_unused(int file);

}  // namespace opscope::drain
