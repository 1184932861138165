// A node whose turn has come.
#pragma once

#include "experiment/tensors.h"
#include "record/ggml/device_backend.h"

namespace opscope::experiment {

struct Node {
  const record::ggml::TakenSplit& taken;
  const Tensors& tensors;
  int index;
  Tensor& tensor;
  uint32_t graph;  // counts the process's graphs from 1

  int compute_with_ggml() const {
    auto piece = tensors.library.view_of_node(taken.split.graph, index);
    return taken.compute_and_wait(piece.head);
  }
  template <class Record>
  void log(const Record& record) const {
    taken.split.lane.events.add(record);
  }
};

}  // namespace opscope::experiment
