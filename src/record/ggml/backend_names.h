// What is known of ggml's backends, each checked against its source, by the name that ggml_backend_name gives.
#pragma once

#include <string_view>

namespace opscope::record::ggml {

// Whether it computes the same when it is handed a graph one node at a time, apart from the rounding of fused ops.
// `Meta`, which splits tensors over devices, does not: it sums the devices' parts only between the nodes of one graph.
bool is_safe_to_step(std::string_view backend);

// SYCL aborts where its driver does not know the free memory.
bool is_safe_to_ask_for_memory(std::string_view backend);

// A buffer of `Meta` may claim to be host memory, though its tensors' addresses are made up and it cannot be read in
// parts.
inline bool is_split_over_devices(std::string_view buffer) { return buffer.starts_with("Meta("); }

}  // namespace opscope::record::ggml
