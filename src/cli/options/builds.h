// The builds of ggml on which a capture's ops can be run again.
#pragma once

#include "rerun/bench.h"

namespace opscope::cli {

// Its name is meant to be pasted in public, and so has the last two folders at most.
rerun::Build build_in(const std::string& folder);

// The one that the process ran on. Throws if that was not here, or is gone.
rerun::Build noted_build_of(const model::Process& process);

}  // namespace opscope::cli
