// The run as it would have gone without an overflow.
//
// Once a route has overflowed, the program rightly gets NaN from there on, which would hide every later weight that
// overflows too. So each node that depends on that result is computed once more, in a mirror of its buffer.
#pragma once

#include <map>

#include "experiment/node.h"

namespace opscope::experiment {

class CleanCopy {
 public:
  // Call it first for each node. Returns whether the node depends on an overflow.
  bool begin(const Node& node);
  // Has ggml compute the node from clean sources into the mirror.
  void compute(const Node& node);
  // The tensor as it lies in the mirror, if it has a clean copy; else as it is.
  Tensor clean(const Node& node, const Tensor& tensor);
  // Where to write the node's clean result.
  void* keep(const Node& node);

 private:
  struct Mirrored {
    const void* data;
    uint32_t graph;  // 0 for a cache, which outlives its graph
  };

  bool has_copy(const Node& node, const Tensor& tensor) const;
  char* in_mirror(const Node& node, const Tensor& tensor);

  std::map<const Tensor*, Mirrored> roots_;
  std::map<const void*, std::vector<char>> mirrors_;  // by the address of a buffer, or of a tensor that has none
};

}  // namespace opscope::experiment
