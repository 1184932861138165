// What a recorded process hands on to its children.
#pragma once

#include "os/windows/injection.h"

namespace opscope::record {

// Has a child that was started suspended load the recorder, and tells the launcher if that cannot be done.
void record_child(const PROCESS_INFORMATION& child);

}  // namespace opscope::record
