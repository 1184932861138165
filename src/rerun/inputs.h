// Made-up data for an op's inputs. The same input gets the same data in every process.
#pragma once

#include "analyze/predict/op_shapes.h"
#include "model/catalog.h"
#include "rerun/ggml_build.h"

namespace opscope::rerun {

using analyze::is_stored;

// An input, by the node that reads it.
struct Input {
  const model::Catalog& catalog;
  const model::Graph& graph;
  const model::Tensor& reader;
  size_t slot;
  double live_key_share;
};

// The bytes of `tensor`, which is that input rebuilt. Values are random between -1 and 1, except where the op gives
// them a meaning: indices are in range, divisors are far from 0, and a mask leaves as many keys open as were in the
// run.
std::vector<uint8_t> make_up_data(const GgmlBuild& ggml, const Input& input, const abi::Tensor& tensor, uint64_t seed);

}  // namespace opscope::rerun
