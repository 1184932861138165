// The shapes that PyTorch and ONNX Runtime record, as the ggml ops that cost the same.
#pragma once

#include "read/traces/traces.h"

namespace opscope::read {

// Each adds to facts that already name the op.
void describe_torch_op(const Json& args, OpFacts& facts);
void describe_onnx_op(const Json& args, OpFacts& facts);

}  // namespace opscope::read
