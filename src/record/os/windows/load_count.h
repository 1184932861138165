// How the recorder keeps up with the DLLs that its host loads, of which Windows tells too early to hook them.
#pragma once

#include <cstdint>

namespace opscope::record {

// Has `count_of_loads` follow the loader from now on, also where a DLL is unloaded.
void start_counting_loads();
// For when a load has ended. Another thread may have looked at the new DLLs before their imports were filled in.
void count_load_again();

}  // namespace opscope::record
