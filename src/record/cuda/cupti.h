// Each kernel's own start and end, from CUPTI.
#pragma once

namespace opscope::record::cuda {

// False, after a note to the user, if CUPTI is missing or in use. Later calls repeat the first one's answer.
bool start_tracing();

// Moves finished records into the capture, unless that was done a moment ago. Call it when the device is idle.
void flush_trace(bool even_if_recent);

}  // namespace opscope::record::cuda
