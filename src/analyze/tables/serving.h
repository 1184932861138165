// Tables of what a program was asked for.
#pragma once

#include "analyze/tables/tables.h"

namespace opscope::analyze {

// Each request that llama.cpp served.
Table requests_table(const Profile& profile);
// Each of stable-diffusion.cpp's sampling steps and VAE tiles.
Table diffusion_steps_table(const Profile& profile);

}  // namespace opscope::analyze
