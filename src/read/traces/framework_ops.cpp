#include "read/traces/framework_ops.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "read/input/cursor.h"
#include "read/input/limits.h"

namespace opscope::read {
namespace {

using Names = std::pair<std::string_view, std::string_view>;

constexpr std::array<Names, 20> kTypes = {{
    {"float", "f32"},
    {"c10::Half", "f16"},
    {"float16", "f16"},
    {"c10::BFloat16", "bf16"},
    {"bfloat16", "bf16"},
    {"double", "f64"},
    {"long int", "i64"},
    {"long", "i64"},
    {"int64", "i64"},
    {"int", "i32"},
    {"int32", "i32"},
    {"short int", "i16"},
    {"int16", "i16"},
    {"bool", "i8"},
    {"signed char", "i8"},
    {"unsigned char", "i8"},
    {"int8", "i8"},
    {"uint8", "i8"},
    {"c10::Float8_e4m3fn", "i8"},
    {"long long", "i64"},
}};

// By name in lower case. Ops that only call others, such as aten::linear, are left out so that no work counts twice.
constexpr std::array<Names, 14> kElementwise = {{
    {"add", "ADD"},
    {"sub", "SUB"},
    {"mul", "MUL"},
    {"div", "DIV"},
    {"sqrt", "SQRT"},
    {"gelu", "GELU"},
    {"silu", "SILU"},
    {"sigmoid", "SIGMOID"},
    {"tanh", "UNARY"},
    {"clamp_min", "UNARY"},
    {"exp", "UNARY"},
    {"_softmax", "SOFT_MAX"},
    {"native_layer_norm", "NORM"},
    {"layernormalization", "NORM"},
}};

template <size_t N>
std::string_view look_up(const std::array<Names, N>& table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Names::first);
  return found == table.end() ? std::string_view() : found->second;
}

struct Operand {
  std::vector<int64_t> dims;  // slowest first
  std::string_view type;      // as the framework names it

  int64_t from_end(size_t axis) const { return axis < dims.size() ? dims[dims.size() - 1 - axis] : 1; }
  double elements() const {
    double count = 1;
    for (const int64_t extent : dims) count *= static_cast<double>(extent);
    return count;
  }
  // Axes past the fourth join it.
  TensorFacts tensor() const {
    Shape shape = {from_end(0), from_end(1), from_end(2), 1};
    double rest = 1;
    for (size_t axis = 3; axis < dims.size(); ++axis) rest *= static_cast<double>(from_end(axis));
    if (!(rest <= static_cast<double>(limit::kCount))) return {};
    shape[3] = static_cast<int64_t>(rest);
    return {shape, std::string(look_up(kTypes, type))};
  }
};
using Operands = std::vector<Operand>;

Operand operand_of(const Json& dims, std::string_view type) {
  Operand operand{{}, type};
  for (const Json& extent : dims.items) {
    const std::optional<int64_t> count = count_of(extent);
    if (!count) return {{}, type};
    operand.dims.push_back(*count);
  }
  return operand;
}

// The result of an op on each element, where an extent of one stretches to match the others'.
Operand broadcast(const Operands& inputs) {
  Operand result = std::ranges::max(inputs, {}, &Operand::elements);
  for (const Operand& input : inputs) {
    if (input.dims.size() > result.dims.size())
      result.dims.insert(result.dims.begin(), input.dims.size() - result.dims.size(), 1);
    for (size_t axis = 0; axis < input.dims.size(); ++axis) {
      int64_t& extent = result.dims[result.dims.size() - 1 - axis];
      if (extent == 1) extent = input.from_end(axis);
    }
  }
  return result;
}

void label(const Operands& inputs, OpFacts& facts) {
  constexpr size_t kMostShown = 3;
  std::vector<std::string> shapes;
  for (const Operand& input : inputs) {
    if (!input.dims.empty() && shapes.size() < kMostShown)
      shapes.push_back(fmt::format("{}[{}]", input.type, fmt::join(input.dims, ",")));
  }
  facts.shape_label = fmt::format("{}", fmt::join(shapes, " × "));
}

void set_cost(std::string_view op, const Operand& result, const Operands& inputs, OpFacts& facts) {
  facts.costs_like = op;
  facts.result.shape = result.tensor().shape;
  facts.result.type = result.tensor().type;
  for (const Operand& input : inputs) {
    if (!input.dims.empty()) facts.sources.emplace_back(input.tensor());
  }
}

// ggml's product has the shared extent first in both its sources. Only the second's size matters.
void set_product(const Operand& result, Operand a, const Operand& b, int64_t shared, OpFacts& facts) {
  if (a.dims.size() >= 2 && a.dims.back() != shared) std::swap(a.dims.back(), a.dims[a.dims.size() - 2]);
  set_cost("MUL_MAT", result, {a, b}, facts);
}

// From `[2, 2]`, or one number for both axes.
std::optional<std::array<int64_t, 2>> pair_in(const Json& text) {
  Cursor cursor(text.text);
  const std::optional<int64_t> first = cursor.skip("[") ? cursor.integer() : std::nullopt;
  constexpr int64_t kLargest = 1 << 16;
  const int64_t second = cursor.skip(",") ? cursor.integer().value_or(0) : first.value_or(0);
  if (!first || std::max(*first, second) > kLargest) return std::nullopt;
  return std::array{*first, second};
}

// PyTorch records no results, so a convolution's needs its padding, stride and dilation.
void describe_convolution(const Operands& inputs, const Json& values, size_t first_setting, OpFacts& facts) {
  const auto padding = pair_in(values.at(first_setting));
  const auto stride = pair_in(values.at(first_setting + 1));
  const auto dilation = pair_in(values.at(first_setting + 2));
  const Operand& image = inputs[0];
  const Operand& kernel = inputs[1];
  if (!padding || !stride || !dilation || image.dims.size() != 4 || kernel.dims.size() != 4) return;
  Operand result{{image.dims[0], kernel.dims[0]}, image.type};
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t room =
        image.dims[2 + axis] + 2 * (*padding)[axis] - (*dilation)[axis] * (kernel.dims[2 + axis] - 1) - 1;
    if (room < 0 || (*stride)[axis] == 0) return;
    result.dims.push_back(room / (*stride)[axis] + 1);
  }
  set_cost("CONV_2D", result, {kernel, image}, facts);
}

}  // namespace

void describe_torch_op(const Json& args, OpFacts& facts) {
  Operands inputs;
  for (const Json& dims : (args["Input Dims"] ? args["Input Dims"] : args["Input dims"]).items)
    inputs.push_back(operand_of(dims, args["Input type"].at(inputs.size()).text));
  label(inputs, facts);
  std::string_view op = facts.ops[0];
  if (facts.shape_label.empty() || !op.starts_with("aten::")) return;
  op = op.substr(6, op.size() - (op.ends_with('_') ? 7 : 6));

  const size_t first = op == "addmm" || op == "baddbmm" ? 1 : 0;
  if ((first == 1 || op == "mm" || op == "bmm") && inputs.size() >= first + 2 && !inputs[first].dims.empty()) {
    Operand result = inputs[first];
    result.dims.back() = inputs[first + 1].from_end(0);
    set_product(result, inputs[first], inputs[first + 1], inputs[first].from_end(0), facts);
  } else if (inputs.size() >= 2 &&
             (op == "cudnn_convolution" || op == "miopen_convolution" || op == "mkldnn_convolution")) {
    describe_convolution(inputs, args["Concrete Inputs"], op == "cudnn_convolution" ? 2 : 3, facts);
  } else if (const std::string_view like = look_up(kElementwise, op); !like.empty()) {
    set_cost(like, broadcast(inputs), inputs, facts);
  }
}

void describe_onnx_op(const Json& args, OpFacts& facts) {
  const auto operands = [](const Json& list) {
    Operands all;
    for (const Json& item : list.items) all.push_back(operand_of(item.at(0), item.at(0).key));
    return all;
  };
  const Operands inputs = operands(args["input_type_shape"]);
  const Operands outputs = operands(args["output_type_shape"]);
  label(inputs, facts);
  if (inputs.empty() || outputs.empty()) return;
  const Operand& result = outputs[0];
  const std::string op = lower_case(facts.ops[0]);

  if ((op == "matmul" || op == "gemm" || op == "fusedmatmul" || op == "fusedgemm") && result.elements() > 0) {
    // Either input may be transposed, and a constant one that was packed ahead of time is not listed.
    const Operand& a = inputs[0];
    const int64_t shared =
        a.dims.size() >= 2 && a.from_end(1) != result.from_end(1) && a.from_end(0) == result.from_end(1)
            ? a.from_end(1)
            : a.from_end(0);
    // A Gemm's second listed input may therefore be its bias, which the size tells.
    const Operand unlisted{{shared, result.from_end(0)}, a.type};
    const bool lists_both =
        inputs.size() > 2 ||
        (inputs.size() == 2 && (op.ends_with("matmul") || inputs[1].elements() == unlisted.elements()));
    set_product(result, a, lists_both ? inputs[1] : unlisted, shared, facts);
  } else if ((op == "conv" || op == "fusedconv") && inputs.size() > 1 && inputs[1].dims.size() == 4) {
    set_cost("CONV_2D", result, {inputs[1], inputs[0]}, facts);
  } else if (const auto like = op == "relu"      ? "UNARY"
                               : op == "softmax" ? "SOFT_MAX"
                                                 : look_up(kElementwise, op);
             !like.empty()) {
    set_cost(like, result, inputs, facts);
  }
}

}  // namespace opscope::read
