// What the recorder notes for the sake of requests: their arrival, their batches and the tokens that they were given.
#pragma once

#include "record/core/lane.h"
#include "record/ggml/library.h"
#include "record/hook/installer.h"

namespace opscope::record::serving {

std::span<const Hook> answer_hooks();
std::span<const Hook> batch_hooks();
std::span<const Hook> http_hooks();

// The calling thread is about to compute a batch, whose outputs replace those of its last.
void note_batch();

// For each split that is in no call of llama.cpp, before it is computed.
void read_graph_inputs(Lane& lane, const ggml::Library& library, const ggml::abi::Graph& split);
// For each copy into a tensor outside such a call. It may be one of the next split's inputs on its way to a device.
void note_upload(const ggml::abi::Tensor& destination, const void* data, size_t bytes);

}  // namespace opscope::record::serving
