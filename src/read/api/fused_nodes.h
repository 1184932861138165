// An event file names a fused kernel but not the nodes that it computed. Those are the ones that never ran alone.
#pragma once

#include "read/api/scope_log.h"

namespace opscope::read {

constexpr uint32_t kFirstFusedOpCode = 0xF0000000;

// For the kernels, in order of time, of a process whose nodes start at `first_node`.
void find_fused_nodes(std::span<LoggedScope* const> kernels, uint32_t first_node, NodeTable& nodes,
                      model::Strings& strings);

}  // namespace opscope::read
