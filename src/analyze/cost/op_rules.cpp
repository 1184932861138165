#include "analyze/cost/op_rules.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "analyze/naming/names.h"

namespace opscope::analyze {
namespace {

// A rule starts from "reads every source once, writes the result once" and corrects that.
struct Op : NodeCost {
  const model::Graph* graph = nullptr;
  const model::Tensor* node = nullptr;
  Occupancy used;

  const model::Tensor& in(size_t slot) const { return *graph->source(*node, slot); }
  bool has(size_t slot) const { return node->sources[slot] != model::kNone; }
  double extent(size_t slot, size_t axis) const { return static_cast<double>(in(slot).shape[axis]); }
  double out() const { return node->elements(); }
  double parameter(size_t index) const { return std::max(node->parameters[index], 0); }
};

struct Rule {
  size_t sources;  // that it looks at
  void (*apply)(Op&);
};

// An exponential, a square root or a comparison counts as one operation, like an add.
template <int kFlops>
constexpr Rule kPerOutput = {0, [](Op& op) { op.flops = kFlops * op.out(); }};
template <int kFlops, size_t kSlot = 0>
constexpr Rule kPerInput = {kSlot + 1, [](Op& op) { op.flops = kFlops * op.in(kSlot).elements(); }};
constexpr Rule kMoves = kPerOutput<0>;
// One source only gives a shape or a destination.
template <size_t kSlot>
constexpr Rule kMovesIgnoring = {0, [](Op& op) { op.bytes_read[kSlot] = 0; }};
// Updates a square state of each head for each token.
template <int kFlops>
constexpr Rule kRecurrence = {1, [](Op& op) { op.flops = kFlops * op.in(0).elements() * op.extent(0, 0); }};

void matrix_product(Op& op) { op.flops = 2 * op.extent(0, 0) * op.out(); }

// Each of the transform's log2(n) passes adds or subtracts once for each element.
void hadamard_transform(Op& op) {
  op.flops = op.out() * std::log2(std::max(op.extent(0, 0), 1.0));
  op.bytes_read[0] = 0;
}

void expert_product(Op& op) {
  matrix_product(op);
  const double available = std::max(op.extent(0, 2), 1.0);
  op.bytes_read[0] *= std::min(op.used.experts > 0 ? op.used.experts : op.in(2).elements(), available) / available;
}

void get_rows(Op& op) { op.bytes_read[0] = std::min(op.in(0).bytes_of(op.out()), op.bytes_read[0]); }

// The result is a view of the whole destination, which some versions also list as a source.
void set_rows(Op& op) {
  op.bytes_read[2] = 0;
  op.bytes_written = op.node->bytes_of(op.in(0).elements());
}

// With latent attention, V is K itself or the first part of each of its rows.
bool values_lie_in_keys(const Op& op) {
  const model::Tensor& keys = op.in(1);
  const model::Tensor& values = op.in(2);
  const auto offset_bytes = static_cast<double>(values.view_offset) - static_cast<double>(keys.view_offset);
  return &op.graph->root(values) == &op.graph->root(keys) && offset_bytes >= 0 &&
         offset_bytes + values.bytes_of(op.extent(2, 0)) <= keys.bytes_of(op.extent(1, 0));
}

// Both products, over the keys that each query attends to. The kernels skip what the mask hides.
void flash_attention(Op& op) {
  constexpr size_t kRowListSlot = 5;        // of ggml_flash_attn_ext_rows
  constexpr size_t kMostKeysParameter = 4;  // n_kv_max, of sparse attention
  const double queries = op.extent(0, 1) * op.extent(0, 3);
  const double stored_keys = op.extent(1, 1) * op.extent(1, 3);
  double keys_per_query = op.extent(1, 1);
  double read_keys = stored_keys;
  const auto limit_to = [&](double per_query, double in_all) {
    if (per_query <= 0) return;
    keys_per_query = std::min(keys_per_query, per_query);
    read_keys = std::min(read_keys, in_all);
  };
  limit_to(op.used.keys.per_query, op.used.keys.in_all);
  limit_to(op.parameter(kMostKeysParameter), op.parameter(kMostKeysParameter) * queries);
  if (op.has(kRowListSlot)) limit_to(op.extent(kRowListSlot, 0), op.in(kRowListSlot).elements());

  op.flops = 2 * queries * op.extent(0, 2) * keys_per_query * (op.extent(1, 0) + op.extent(2, 0));
  for (const size_t slot : {1, 2}) op.bytes_read[slot] *= read_keys / std::max(stored_keys, 1.0);
  if (values_lie_in_keys(op)) op.bytes_read[2] = 0;
  // A mask's rows may be padded.
  if (op.has(3)) op.bytes_read[3] *= std::min(op.extent(0, 1) / std::max(op.extent(3, 1), 1.0), 1.0);
}

void soft_max(Op& op) {
  op.flops = 5 * op.out();
  if (op.has(1)) op.bytes_read[1] *= std::min(op.extent(0, 1) / std::max(op.extent(1, 1), 1.0), 1.0);
}

// In place, only the part that the second source covers is touched.
template <bool kAdds>
void update_part(Op& op) {
  op.flops = kAdds ? op.in(1).elements() : 0;
  if (op.node->view_source == model::kNone) return;
  op.bytes_written = op.node->bytes_of(op.in(1).elements());
  op.bytes_read[0] = kAdds ? op.bytes_written : 0;
}

double kernel_taps(const Op& op, size_t axes) {
  double taps = 1;
  for (size_t axis = 0; axis < axes; ++axis) taps *= op.extent(0, axis);
  return taps;
}

// Only the states of the sequences in the batch are read.
void state_space_scan(Op& op) {
  op.flops = 6 * op.in(1).elements() * op.extent(0, 0);
  if (op.has(6)) op.bytes_read[0] *= std::min(op.in(6).elements() / std::max(op.extent(0, 3), 1.0), 1.0);
}

const std::unordered_map<std::string_view, Rule> kRules = {
    {"MUL_MAT", {2, matrix_product}},
    {"MUL_MAT_ID", {3, expert_product}},
    {"OUT_PROD", {2, [](Op& op) { op.flops = 2 * op.extent(0, 1) * op.out(); }}},
    {"FLASH_ATTN_EXT", {3, flash_attention}},
    {"FLASH_ATTN_BACK", {2, [](Op& op) { op.flops = 10 * op.in(0).elements() * op.extent(1, 1); }}},
    {"LIGHTNING_INDEXER", {1, [](Op& op) { op.flops = 2 * op.extent(0, 0) * op.extent(0, 1) * op.out(); }}},
    {"SOLVE_TRI", {1, [](Op& op) { op.flops = op.extent(0, 0) * op.out(); }}},
    {"GET_ROWS", {2, get_rows}},
    {"SET_ROWS", {2, set_rows}},
    {"GET_ROWS_BACK", kPerInput<1>},
    {"ADD_ID",
     {3,
      [](Op& op) {
        op.flops = op.out();
        op.bytes_read[1] = std::min(op.bytes_read[1], op.in(1).bytes_of(op.out()));
      }}},
    {"SOFT_MAX", {1, soft_max}},
    {"ACC", {2, update_part<true>}},
    {"SET", {2, update_part<false>}},

    {"CONV_2D", {2, [](Op& op) { op.flops = 2 * kernel_taps(op, 3) * op.out(); }}},
    {"CONV_2D_DW", {2, [](Op& op) { op.flops = 2 * kernel_taps(op, 2) * op.out(); }}},
    {"CONV_3D", {2, [](Op& op) { op.flops = 2 * kernel_taps(op, 3) * op.parameter(9) * op.out(); }}},
    {"CONV_TRANSPOSE_1D", {2, [](Op& op) { op.flops = 2 * kernel_taps(op, 2) * op.in(1).elements(); }}},
    {"CONV_TRANSPOSE_2D", {2, [](Op& op) { op.flops = 2 * kernel_taps(op, 3) * op.in(1).elements(); }}},
    {"IM2COL", kMovesIgnoring<0>},
    {"IM2COL_3D", kMovesIgnoring<0>},
    {"IM2COL_BACK", kPerInput<1>},
    {"COL2IM_1D", kPerInput<1>},
    {"POOL_1D", {1, [](Op& op) { op.flops = op.parameter(1) * op.out(); }}},
    {"POOL_2D", {1, [](Op& op) { op.flops = op.parameter(1) * op.parameter(2) * op.out(); }}},
    {"POOL_2D_BACK", kPerOutput<1>},

    {"SSM_CONV", {2, [](Op& op) { op.flops = 2 * op.extent(1, 0) * op.out(); }}},
    {"SSM_SCAN", {2, state_space_scan}},
    {"RWKV_WKV6", kRecurrence<7>},
    {"RWKV_WKV7", kRecurrence<9>},
    {"GATED_LINEAR_ATTN", kRecurrence<5>},
    {"GATED_DELTA_NET", {3, [](Op& op) { op.flops = 7 * op.in(2).elements() * op.extent(2, 0); }}},
    {"DSV4_HC_PRE", kPerInput<2>},
    {"DSV4_HC_POST", {2, [](Op& op) { op.flops = (1 + 2 * op.extent(1, 1)) * op.out(); }}},
    {"DSV4_HC_COMB", {1, [](Op& op) { op.flops = (7 + 4 * op.parameter(1)) * op.out(); }}},

    {"NORM", kPerOutput<5>},
    {"GROUP_NORM", kPerOutput<5>},
    {"RMS_NORM", kPerOutput<3>},
    {"L2_NORM", kPerOutput<3>},
    {"RMS_NORM_BACK", kPerOutput<7>},
    {"SOFT_MAX_BACK", kPerOutput<4>},
    {"SILU_BACK", kPerOutput<7>},
    {"SIGMOID_BACK", kPerOutput<3>},
    {"ROPE", kPerOutput<3>},
    {"ROPE_BACK", kPerOutput<3>},
    {"ADD", kPerOutput<1>},
    {"ADD1", kPerOutput<1>},
    {"SUB", kPerOutput<1>},
    {"MUL", kPerOutput<1>},
    {"DIV", kPerOutput<1>},
    {"SQR", kPerOutput<1>},
    {"SQRT", kPerOutput<1>},
    {"LOG", kPerOutput<1>},
    {"SIN", kPerOutput<1>},
    {"COS", kPerOutput<1>},
    {"SCALE", kPerOutput<1>},
    {"CLAMP", kPerOutput<2>},
    {"LEAKY_RELU", kPerOutput<2>},
    {"CUMSUM", kPerOutput<1>},
    {"ADD_REL_POS", kPerOutput<2>},
    {"TIMESTEP_EMBEDDING", kPerOutput<3>},
    {"ARANGE", kPerOutput<2>},
    {"UNARY", kPerOutput<1>},
    {"GLU", kPerOutput<5>},
    {"SILU", kPerOutput<4>},
    {"SIGMOID", kPerOutput<3>},
    {"GELU", kPerOutput<8>},
    {"GELU_QUICK", kPerOutput<5>},
    {"GELU_ERF", kPerOutput<5>},
    {"REGLU", kPerOutput<2>},
    {"GEGLU", kPerOutput<9>},
    {"SUM", kPerInput<1>},
    {"SUM_ROWS", kPerInput<1>},
    {"MEAN", kPerInput<1>},
    {"ARGMAX", kPerInput<1>},
    {"COUNT_EQUAL", kPerInput<1>},
    {"REPEAT_BACK", kPerInput<1>},
    {"TOP_K", kPerInput<1>},
    {"TOP_K_MASK", kPerInput<1>},
    {"ARGSORT", {1, [](Op& op) { op.flops = op.out() * std::log2(std::max(op.extent(0, 0), 2.0)); }}},
    {"CROSS_ENTROPY_LOSS", kPerInput<6>},
    {"CROSS_ENTROPY_LOSS_BACK", kPerOutput<6>},
    {"OPT_STEP_ADAMW", kPerOutput<14>},
    {"OPT_STEP_SGD", kPerOutput<3>},

    // Its bytes are the tensor's, once, which is how libraries such as NCCL state their bandwidth too.
    {model::kAllReduce, {1, [](Op& op) { op.bytes_written = 0; }}},
    {"CPY", kMovesIgnoring<1>},
    {"FILL", kMovesIgnoring<0>},
    {"DUP", kMoves},
    {"CONT", kMoves},
    {"REPEAT", kMoves},
    {"CONCAT", kMoves},
    {"DIAG", kMoves},
    {"DIAG_MASK_INF", kMoves},
    {"DIAG_MASK_ZERO", kMoves},
    {"TRI", kMoves},
    {"UPSCALE", kMoves},
    {"PAD", kMoves},
    {"PAD_REFLECT_1D", kMoves},
    {"ROLL", kMoves},
    {"WIN_PART", kMoves},
    {"WIN_UNPART", kMoves},
    {"GET_REL_POS", kMoves},
};

}  // namespace

std::optional<NodeCost> node_cost(const model::Catalog& catalog, const model::Graph& graph, const model::Tensor& node,
                                  const Occupancy& used) {
  if (node.shape_unknown) return std::nullopt;
  if (!node.does_work()) return NodeCost{};
  auto rule = kRules.find(catalog.strings[node.op]);
  if (rule == kRules.end()) rule = kRules.find(catalog.strings[node.op_class]);
  if (rule == kRules.end()) return std::nullopt;
  Op op;
  op.graph = &graph;
  op.node = &node;
  op.used = used;
  op.bytes_written = node.bytes();
  bool knows_types = node.block_bytes > 0 && op.has(0);
  for (size_t slot = 0; slot < node.sources.size(); ++slot) {
    if (!op.has(slot) && slot < rule->second.sources) return std::nullopt;
    if (!op.has(slot)) continue;
    if (op.in(slot).shape_unknown) return std::nullopt;
    op.bytes_read[slot] = op.in(slot).bytes();
    knows_types = knows_types && op.in(slot).block_bytes > 0;
  }
  is_hadamard_transform(catalog, node) ? hadamard_transform(op) : rule->second.apply(op);
  if (!knows_types) op.bytes_written = NAN;
  return static_cast<NodeCost>(op);
}

}  // namespace opscope::analyze
