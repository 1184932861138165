// ggml's numbers for types and ops, which other tools' files use in place of names.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace opscope::model::ggml {

struct Type {
  int32_t id;
  std::string_view name;
  uint32_t block_elements;
  uint32_t block_bytes;
};

// Null if unknown.
const Type* type_with_id(int64_t id);
const Type* type_named(std::string_view name);

// `SILU` for UNARY and 10. Empty if unknown.
std::string_view sub_op_name(std::string_view op_class, int64_t id);
struct SubOp {
  std::string_view op_class;  // UNARY or GLU
  int32_t id;
};
std::optional<SubOp> sub_op_named(std::string_view name);

using Version = std::array<int, 3>;
constexpr Version kNewestKnown = {0, 21, 0};
std::optional<Version> parse_version(std::string_view text);

// Ops are numbered in order, so each new one shifts those after it.
std::optional<int32_t> op_id(std::string_view name, Version version = kNewestKnown);

}  // namespace opscope::model::ggml
