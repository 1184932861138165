// How processes find a launcher's region, and how its writer knows when the last of them is gone.
//
// The region is memory with a name, which `kRegionVariable` holds. Beside it are two events with names. One wakes the
// writer. The other is never set: each process of the command holds a handle to it, and Windows forgets its name when
// the last of those has ended, however that came about.
#pragma once

#include <string>

#include "drain/region.h"
#include "os/windows/handle.h"

namespace opscope::drain {

// A process has one region, and keeps it until it ends or opens another. Both return null on failure.
Region* create_region(const std::string& name);
Region* open_region(const std::string& name);

// Whoever holds the handle counts as a user.
os::Handle become_user_of(const std::string& name);
bool has_users(const std::string& name);

}  // namespace opscope::drain
