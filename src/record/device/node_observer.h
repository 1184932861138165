// Sees the nodes that ggml_is_empty is asked about in a static build. That function is so simple that its callers may
// keep values in any register, so it cannot be replaced by compiled code.
#pragma once

#include <atomic>

extern "C" {
// How many threads follow nodes. While none does, the observer costs one comparison.
extern std::atomic<int> opscope_node_followers;
void opscope_observe_node(const void* node);
}

namespace opscope::record::device {

// A routine that calls `opscope_observe_node` and preserves every register; null where there is none.
const void* node_observer();

}  // namespace opscope::record::device
