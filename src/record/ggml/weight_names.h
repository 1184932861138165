// The names of weights that the program has left unnamed.
#pragma once

#include "record/ggml/abi.h"

namespace opscope::record::ggml {

// Until mid 2026, stable-diffusion.cpp gave its weights no names, and kept them in a map from the model file's names.
// This copies such a `std::map<std::string, ggml_tensor*>` of libstdc++, and leaves the tensors as they are.
void remember_weight_names(const void* map);

// Null if the tensor is not one of those.
const char* remembered_name_of(const abi::Tensor& tensor);

}  // namespace opscope::record::ggml
