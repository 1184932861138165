#include "runtime.h"

#include <opscope/opscope.h>

#include <algorithm>

#include "counters.h"

namespace lazy {
namespace {

using std::to_string;

constexpr std::array kOpNames = {"input", "brightness", "lookup", "slice", "permute", "reshape", "cast"};

const char* name_of(Op op) { return kOpNames[static_cast<size_t>(op)]; }
const char* name_of(Dtype dtype) { return dtype == Dtype::kUint8 ? "UINT8" : "UINT16"; }
std::string c_type(Dtype dtype) { return dtype == Dtype::kUint8 ? "unsigned char" : "unsigned short"; }

// opscope knows nodes, blocks and pools by any number.
uint64_t id_of(const void* object) { return reinterpret_cast<uintptr_t>(object); }

// C source for the index in `from` of element `i` of `to`, whose axis k is `axes[k]` of `from` and starts at
// `start[k]`.
std::string gather_index(Shape to, Shape from, std::array<size_t, 3> axes, Shape start) {
  const Shape to_strides = {to[1] * to[2], to[2], 1};
  const Shape from_strides = {from[1] * from[2], from[2], 1};
  std::string index = "0";
  for (size_t k = 0; k < 3; ++k) {
    index += " + (i / " + to_string(to_strides[k]) + " % " + to_string(to[k]) + " + " + to_string(start[k]) + ") * " +
             to_string(from_strides[axes[k]]);
  }
  return index;
}

uint64_t aligned(uint64_t bytes) { return (bytes + 63) / 64 * 64; }

}  // namespace

// ---- Building the graph

Node* Runtime::add(Node description) {
  OPSCOPE_TENSOR_TASK("add_node", name_of(description.dtype), description.bytes());
  Node& node = nodes_.emplace_back(std::move(description));
  opscope_node(id_of(&node), name_of(node.op), static_cast<uint32_t>(node.op), name_of(node.dtype), node.bytes());
  opscope_node_label(id_of(&node), nullptr, node.shape.data(), node.shape.size());
  for (Node* input : node.inputs) {
    ++input->readers;
    opscope_edge(id_of(&node), id_of(input));
  }
  ++counters["nodes"];
  // Planning this early reserves room for results that fusion will remove. opscope's report points that out.
  if (node.op != Op::kInput) opscope_pool_plan(id_of(this), planned_bytes_ += aligned(node.bytes()));
  return &node;
}

Node* Runtime::input(const char* name, Shape shape, const uint8_t* pixels) {
  Node* node = add({Op::kInput, Dtype::kUint8, shape, {}, "", "", 0});
  opscope_node_label(id_of(node), name, nullptr, 0);
  {
    OPSCOPE_COPY("copy_in", OPSCOPE_HOST_TO_HOST, node->bytes());
    node->storage.assign(pixels, pixels + node->bytes());
  }
  node->data = node->storage.data();
  opscope_heap_alloc(id_of(node->data), node->bytes());
  ++counters["heap_allocations"];
  counters["heap_bytes"] += node->bytes();
  counters["copied_bytes"] += node->bytes();
  return node;
}

Node* Runtime::brightness(Node* image, int offset) {
  const std::string sum = "(x + " + to_string(offset) + ")";
  const std::string clamped = sum + " > 255 ? 255 : " + sum + " < 0 ? 0 : " + sum;
  return add({Op::kBrightness, image->dtype, image->shape, {image}, "i", clamped, 3});
}

Node* Runtime::lookup(Node* image, Node* table) {
  return add({Op::kLookup, table->dtype, image->shape, {image, table}, "i", "table[x & 255]", 1});
}

Node* Runtime::slice(Node* image, Shape start, Shape shape) {
  return add({Op::kSlice, image->dtype, shape, {image}, gather_index(shape, image->shape, {0, 1, 2}, start), "x", 12});
}

Node* Runtime::permute(Node* image, std::array<size_t, 3> axes) {
  const Shape shape = {image->shape[axes[0]], image->shape[axes[1]], image->shape[axes[2]]};
  return add({Op::kPermute, image->dtype, shape, {image}, gather_index(shape, image->shape, axes, {}), "x", 9});
}

Node* Runtime::reshape(Node* image, Shape shape) {
  return add({Op::kReshape, image->dtype, shape, {image}, "i", "x", 1});
}

Node* Runtime::cast(Node* image, Dtype dtype) { return add({Op::kCast, dtype, image->shape, {image}, "i", "x", 1}); }

// ---- Running it

std::vector<uint8_t> Runtime::read(Node* result) {
  OPSCOPE_GRAPH();
  OPSCOPE_TENSOR_TASK("read", name_of(result->dtype), result->bytes());
  ++counters["graphs"];
  ++result->readers;
  if (fuses_) fuse();
  commit_pool();
  for (Node& node : nodes_) {
    if (node.op != Op::kInput && !node.fused) run(node);
  }
  opscope_counter("pool bytes in use", static_cast<double>(used_bytes_));

  std::vector<uint8_t> bytes;
  {
    OPSCOPE_COPY("copy_out", OPSCOPE_HOST_TO_HOST, result->bytes());
    bytes.assign(result->data, result->data + result->bytes());
  }
  counters["copied_bytes"] += bytes.size();
  clear();
  return bytes;
}

// Arithmetic on each pixel joins the arithmetic before it, if nothing else reads that.
void Runtime::fuse() {
  OPSCOPE_TASK("fuse");
  const auto is_arithmetic = [](const Node& node) { return node.op == Op::kBrightness || node.op == Op::kLookup; };
  for (Node& node : nodes_) {
    if (!is_arithmetic(node) || !is_arithmetic(*node.inputs[0]) || node.inputs[0]->readers > 1) continue;
    node.inputs[0]->fused = true;
    opscope_fuse(id_of(node.inputs[0]), id_of(&node));
    ++counters["fusions"];
  }
}

void Runtime::commit_pool() {
  OPSCOPE_TASK("commit_pool");
  if (pool_.size() >= planned_bytes_) return;
  pool_.resize(planned_bytes_);
  opscope_pool_commit(id_of(this), pool_.size());
  counters["pool_committed"] = pool_.size();
}

void Runtime::run(Node& node) {
  std::vector<const Node*> stages = {&node};
  while (stages.front()->inputs[0]->fused) stages.insert(stages.begin(), stages.front()->inputs[0]);

  const Node& source = *stages.front()->inputs[0];
  std::vector<const void*> inputs = {source.data};
  uint64_t ops = 0;
  uint64_t bytes = std::min(source.bytes(), source.bytes() / source.elements() * node.elements()) + node.bytes();
  std::string name;
  std::string setup = "const " + c_type(source.dtype) + "* source = in[0];\n";
  std::string loop = "int x = source[" + stages.front()->index + "];\n";
  for (const Node* stage : stages) {
    name += std::string(name.empty() ? "" : "+") + name_of(stage->op);
    ops += stage->ops_per_element * node.elements();
    loop += "{ ";
    if (stage->op == Op::kLookup) {
      loop += "const " + c_type(stage->dtype) + "* table = in[" + to_string(inputs.size()) + "]; ";
      inputs.push_back(stage->inputs[1]->data);
      bytes += stage->inputs[1]->bytes();
    }
    loop += "x = " + stage->value + "; }\n";
  }
  const std::string body = setup + "for (unsigned i = 0; i < " + to_string(node.elements()) + "; ++i) {\n" + loop +
                           "((" + c_type(node.dtype) + "*)out)[i] = x;\n}\n";

  node.data = pool_.data() + used_bytes_;
  opscope_pool_alloc(id_of(this), used_bytes_, aligned(node.bytes()));
  used_bytes_ += aligned(node.bytes());
  counters["pool_high_water"] = std::max(counters["pool_high_water"], used_bytes_);
  ++counters["pool_allocations"];

  // Compiling on first use puts the compiler inside the kernel's time, and opscope takes it out again. Shapes are
  // built into the code, so it also finds `slice` compiled once for each.
  OPSCOPE_KERNEL(name.c_str(), name_of(node.dtype), id_of(&node), ops, bytes);
  const std::string key = name + " " + name_of(source.dtype) + " to " + name_of(node.dtype);
  jit_.find_or_compile(key, name_of(node.dtype), body)(node.data, inputs.data());
  ++counters["kernel_calls"];
  counters["kernel_ops"] += ops;
  counters["kernel_bytes"] += bytes;
}

void Runtime::clear() {
  OPSCOPE_TASK("clear");
  for (const Node& node : nodes_) {
    if (node.op == Op::kInput) opscope_heap_free(id_of(node.data));
    if (node.op != Op::kInput && !node.fused) opscope_pool_free(id_of(this), node.data - pool_.data());
    opscope_node_free(id_of(&node));
  }
  nodes_.clear();
  planned_bytes_ = used_bytes_ = 0;
}

Runtime::~Runtime() { opscope_pool_commit(id_of(this), 0); }

}  // namespace lazy
