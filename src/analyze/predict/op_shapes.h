// One op as a small graph of its own, and how it looks for another type, batch or depth.
#pragma once

#include "analyze/predict/change.h"
#include "model/catalog.h"

namespace opscope::analyze {

// The group's nodes and the views between them, then what they read and what those are views of.
model::Graph graph_of_op(const model::Catalog& catalog, const model::OpGroup& group);

// Whether it stays from one graph to the next, as weights and the KV cache do.
bool is_stored(const model::Catalog& catalog, const model::Graph& graph, const model::Tensor& tensor);

// The tokens of the batch that a whole graph was built for. 0 if it has no product with a weight to tell by.
int64_t batch_tokens_of(const model::Catalog& catalog, const model::Graph& graph);

// The positions of the KV cache in an attention op's view of it. 0 for any other op.
int64_t viewed_keys_of(const model::Catalog& catalog, const model::Graph& op);

void set_type(model::Tensor& tensor, const TensorType& type, model::Strings& strings);
void set_viewed_keys(const model::Catalog& catalog, model::Graph& op, int64_t keys);

enum class Batching : uint8_t {
  kOneSequence,  // more tokens of the same sequences, as in a prompt or a draft
  kSlots,        // one token of each of that many sequences, each with a KV cache of its own
};
// Returns how many calls take the place of one. An op that does not work on all of the batch, such as a prompt's
// output, stays as it is, and gives nothing.
std::optional<double> set_batch_tokens(const model::Catalog& catalog, model::Graph& op, int64_t from, int64_t to,
                                       Batching batching);

}  // namespace opscope::analyze
