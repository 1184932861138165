// What an op must compute and move, from its shapes, types and parameters.
#pragma once

#include "model/catalog.h"

namespace opscope::analyze {

struct Cost {
  double flops = 0;
  double bytes_read = 0;
  double bytes_written = 0;
  double weight_bytes = 0;  // the part of `bytes_read` that is the model's weights

  double bytes() const { return bytes_read + bytes_written; }
  Cost times(double n) const { return {flops * n, bytes_read * n, bytes_written * n, weight_bytes * n}; }
  // Of a batch that is this many times as large, and reads the same weights.
  Cost enlarged(double n) const {
    return {flops * n, bytes_read + (bytes_read - weight_bytes) * (n - 1), bytes_written * n, weight_bytes};
  }
  void add(const Cost& other) {
    flops += other.flops;
    bytes_read += other.bytes_read;
    bytes_written += other.bytes_written;
    weight_bytes += other.weight_bytes;
  }
};

// The positions of the KV cache that attention's mask leaves open. Both are 0 if that is not known.
struct LiveKeys {
  double per_query = 0;  // on average
  double in_all = 0;     // over the batch's sequences
};

// How much of its operands a call used, where its shapes allow for more.
struct Occupancy {
  double experts = 0;  // 0 to assume as many as its tokens could have chosen
  LiveKeys keys = {};
};

// Of one run. Nothing if the group has an op that the model does not know.
std::optional<Cost> cost_of(const model::Catalog& catalog, const model::OpGroup& group, const Occupancy& used = {});

// Whether its cost depends on `LiveKeys`, and so changes from one token to the next.
bool attends_to_cache(const model::Catalog& catalog, const model::OpGroup& group);

bool is_weight(const model::Catalog& catalog, const model::Graph& graph, const model::Tensor& tensor);

}  // namespace opscope::analyze
