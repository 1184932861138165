// The functions behind the header's, which write to the calling thread's stream.
#pragma once

#define OPSCOPE_DISABLE
#include <opscope/opscope.h>

namespace opscope::record::api {

// Null if there is no memory for it. Only the loader's constructors get here, so it needs no lock.
const opscope_recorder_* open_recorder();

}  // namespace opscope::record::api
