// The rankings of the Python tool that goes with llama.cpp's cross-backend profiler.
#pragma once

#include "analyze/profile/profile.h"
#include "table/table.h"

namespace opscope::analyze {

Table top_ops_table(const Profile& profile, size_t count);
// Single runs: of kernels where those were timed, else of ops and copies.
Table longest_runs_table(const Profile& profile, size_t count);
// Ops by their time for each byte of their result.
Table inefficiency_table(const Profile& profile);

}  // namespace opscope::analyze
