// A lazy runtime for images. Operations only build a graph; `read` fuses it, plans a pool, compiles and runs it.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <vector>

#include "jit.h"

namespace lazy {

enum class Op : uint8_t { kInput, kBrightness, kLookup, kSlice, kPermute, kReshape, kCast };
enum class Dtype : uint8_t { kUint8, kUint16 };
using Shape = std::array<uint64_t, 3>;  // the last extent is the innermost

struct Node {
  Op op;
  Dtype dtype;
  Shape shape;
  std::vector<Node*> inputs;
  // C source. Element `i` of the result is `value`, of `x`: the first input's element at `index`.
  std::string index;
  std::string value;
  uint64_t ops_per_element;

  int readers = 0;
  bool fused = false;  // into its one reader, so that it needs no storage
  uint8_t* data = nullptr;
  std::vector<uint8_t> storage = {};  // of an input; results live in the pool

  uint64_t elements() const { return shape[0] * shape[1] * shape[2]; }
  uint64_t bytes() const { return elements() * (dtype == Dtype::kUint8 ? 1 : 2); }
};

// Holds one graph, whose nodes last until `read`.
class Runtime {
 public:
  explicit Runtime(bool fuses) : fuses_(fuses) {}
  ~Runtime();

  Node* input(const char* name, Shape shape, const uint8_t* pixels);
  Node* brightness(Node* image, int offset);
  Node* lookup(Node* image, Node* table);
  Node* slice(Node* image, Shape start, Shape shape);
  Node* permute(Node* image, std::array<size_t, 3> axes);
  Node* reshape(Node* image, Shape shape);
  Node* cast(Node* image, Dtype dtype);

  std::vector<uint8_t> read(Node* result);

 private:
  Node* add(Node node);
  void fuse();
  void commit_pool();
  void run(Node& node);
  void clear();

  bool fuses_;
  Jit jit_;
  std::deque<Node> nodes_;  // each after its inputs
  std::vector<uint8_t> pool_;
  uint64_t planned_bytes_ = 0;
  uint64_t used_bytes_ = 0;
};

}  // namespace lazy
