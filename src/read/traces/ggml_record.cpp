#include "read/traces/ggml_record.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "model/ggml_ids.h"
#include "read/input/cursor.h"
#include "read/input/limits.h"
#include "read/op_names.h"

namespace opscope::read {
namespace {

constexpr std::array<std::string_view, 3> kVaryingKeys = {"start_ns\":", "duration_ns\":", "bytes\":"};

std::optional<Shape> four_numbers(const Json& list) {
  Shape numbers{};
  for (size_t i = 0; i < numbers.size(); ++i) {
    const std::optional<int64_t> number = count_of(list.at(i));
    if (!number) return std::nullopt;
    numbers[i] = *number;
  }
  return numbers == Shape{} ? std::nullopt : std::optional(numbers);
}

std::string type_name(const Json& id) {
  const int64_t number = id.integer().value_or(-1);
  const model::ggml::Type* type = model::ggml::type_with_id(number);
  return type ? std::string(type->name) : number < 0 ? "" : fmt::format("type{}", number);
}

std::optional<TensorFacts> source_of(const Json& shape, const Json& type, const Json& strides) {
  if (!four_numbers(shape)) return std::nullopt;
  return TensorFacts{four_numbers(shape), type_name(type), "", four_numbers(strides).value_or(Shape{})};
}

double elements_of(const Shape& shape) {
  double count = 1;
  for (const int64_t extent : shape) count *= static_cast<double>(extent);
  return count;
}

// The layouts without the result's shape give its size, which confirms or refutes the shape that the op usually has.
TensorFacts infer_result(const OpFacts& facts, int64_t bytes) {
  const auto shape_of = [&](size_t slot) {
    return slot < facts.sources.size() ? facts.sources[slot].value_or(TensorFacts()).shape.value_or(Shape{}) : Shape{};
  };
  const Shape a = shape_of(0);
  const Shape b = shape_of(1);
  const std::string& op = facts.ops[0];
  const double count = static_cast<double>(bytes) / sizeof(float);
  Shape shape = a;
  if (op == "MUL_MAT") shape = {a[1], b[1], b[2], b[3]};
  if (op == "MUL_MAT_ID") shape = {a[1], shape_of(2)[0], b[2], 1};
  if (op == "GET_ROWS") shape = {a[0], b[0], b[1], b[2]};
  if (op == "FLASH_ATTN_EXT") shape = {shape_of(2)[0], a[2], a[1], a[3]};
  if (contains(op, "GLU") && b == Shape{}) shape[0] /= 2;
  return count > 0 && elements_of(shape) == count ? TensorFacts{shape, "f32"} : TensorFacts();
}

}  // namespace

bool split_numbers(std::string_view text, Numbers& numbers, std::string& rest) {
  rest.clear();
  for (size_t i = 0; i < numbers.size(); ++i) {
    size_t at = text.find(kVaryingKeys[i]);
    if (at == std::string_view::npos || at == 0 || text[at - 1] != '"') return false;
    at += kVaryingKeys[i].size();
    at += text.substr(at).starts_with(' ') ? 1 : 0;
    const auto [end, error] = std::from_chars(text.data() + at, text.data() + text.size(), numbers[i]);
    rest += text.substr(0, at);
    text.remove_prefix(static_cast<size_t>(end - text.data()));
    if (error != std::errc() || !text.starts_with(',')) return false;
  }
  rest += text;
  return true;
}

bool is_plausible(const Numbers& numbers) {
  return std::ranges::min(numbers) >= 0 && numbers[kStart] <= limit::kClockNs &&
         numbers[kDuration] <= limit::kDurationNs;
}

OpFacts op_in_record(const Json& record) {
  const std::string_view name = record["name"].text;
  const std::string_view sub_op = model::ggml::sub_op_name(name, record["sub_op"].integer().value_or(-1));
  OpFacts facts{{std::string(sub_op.empty() ? name : sub_op)}};
  const Json& shapes = record["ne_src"];
  for (size_t slot = 0; slot < std::min<size_t>(shapes.items.size(), 10); ++slot)
    facts.sources.push_back(source_of(shapes.at(slot), record["type_src"].at(slot), record["nb_src"].at(slot)));
  for (int slot = 0; slot < 3 && !shapes; ++slot)
    facts.sources.push_back(
        source_of(record[fmt::format("ne_src{}", slot)], record[fmt::format("type_src{}", slot)], {}));
  facts.result = record["ne"] ? TensorFacts{four_numbers(record["ne"]), type_name(record["out_type"])}
                              : infer_result(facts, record["bytes"].integer().value_or(0));
  facts.result.name = record["tensor_name"].text;
  for (size_t i = 0; i < facts.parameters.size(); ++i)
    facts.parameters[i] = static_cast<int32_t>(record["op_params"].at(i).integer().value_or(0));
  if (const auto sub = model::ggml::sub_op_named(sub_op); sub && !record["op_params"]) facts.parameters[0] = sub->id;

  // Vulkan names a fused dispatch after its first node, and gives the rest in a label.
  if (const std::string_view label = record["extra"].text; !label.empty()) {
    std::vector<std::string> ops = ops_in_label(label);
    if (contains(label, "+") && std::ranges::count(label, '+') < static_cast<ptrdiff_t>(kMostFused)) {
      const std::vector<std::string_view> parts = split_trimmed(label, "+");
      ops.assign(parts.begin(), parts.end());
    }
    const bool is_label = label.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == std::string_view::npos;
    if (!ops.empty() && ops[0] == facts.ops[0]) {
      facts.ops = ops;
    } else if (is_label) {
      facts.ops = {std::string(label)};
    }
  }
  return facts;
}

std::string with_strings_escaped(std::string_view record) {
  std::string text;
  for (const std::string_view key : {"\"extra\": \"", "\"tensor_name\": \""}) {
    const size_t found = record.find(key);
    if (found == std::string_view::npos) continue;
    text += record.substr(0, found + key.size());
    record.remove_prefix(found + key.size());
    const size_t end = std::min({record.find("\", \"tensor_name\": "), record.find("\", \"ne\": "),
                                 record.find("\", \"ne_src0\": "), record.size()});
    for (const char c : record.substr(0, end)) text.append(c == '"' || c == '\\' ? "\\" : "") += c;
    record.remove_prefix(end);
  }
  return text.append(record);
}

}  // namespace opscope::read
