// What the names of ggml's backends, and of their buffers, say of them.
#pragma once

#include <string_view>

namespace opscope::model {

// As in `RPC0[host:50052]`.
inline bool is_rpc_server(std::string_view backend) { return backend.starts_with("RPC"); }
// As in `Meta(CUDA0,CUDA1)`.
inline bool is_tensor_split(std::string_view backend) { return backend.starts_with("Meta("); }

}  // namespace opscope::model
