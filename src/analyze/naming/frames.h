// What the frames of sampled call stacks are called, and what they are part of.
#pragma once

#include "model/catalog.h"

namespace opscope::analyze {

// `ggml_vec_dot_q4_0_q8_0`, or `(in libgomp.so)` for code that has no symbol.
std::string function_name(const model::Catalog& catalog, const model::Frame& frame);

// Whether it is in ggml's CPU backend, or in the OpenMP or BLAS that this runs on.
bool is_of_cpu_backend(const model::Catalog& catalog, const model::Frame& frame);

// The family of matrix kernels that a function belongs to: `repacked`, `tinyBLAS`, `generic` and so on. Else empty.
std::string_view kernel_family_of(std::string_view function);

// From the outermost function to the sample's own, without those that only start a thread or pass a call on through
// the standard library or the recorder. With `below_op`, it begins where ggml turns to the op.
std::vector<std::string> call_path(const model::Catalog& catalog, model::FrameId innermost, bool below_op);

// The innermost frame that is the program's own, and not that of a sort, an allocator or the kernel that it called.
const model::Frame& responsible_frame(const model::Catalog& catalog, model::FrameId innermost);

}  // namespace opscope::analyze
