#include "tensor/tensor_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "tensor/half.h"

namespace opscope::tensor {
namespace {

constexpr size_t kMaxRank = 32;
constexpr size_t kMaxGgmlRank = 8;

struct Element {
  char kind = 'f';  // as in NumPy, and `B` for bfloat16
  size_t bytes = 4;
  bool big_endian = false;
};

struct Layout {
  Tensor tensor;  // without its values
  Element element;
  std::string_view data;
};

uint64_t take_bits(std::string_view& bytes, size_t count, bool big_endian = false) {
  if (bytes.size() < count) throw base::broken_input("its header is cut short");
  uint64_t bits = 0;
  for (size_t i = 0; i < count; ++i)
    bits = bits << 8 | static_cast<unsigned char>(bytes[big_endian ? i : count - 1 - i]);
  bytes.remove_prefix(count);
  return bits;
}

double value_of(uint64_t bits, const Element& element) {
  const size_t unused = 64 - 8 * element.bytes;
  if (element.kind == 'i') return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
  if (element.kind == 'B') return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
  if (element.kind != 'f') return static_cast<double>(bits);
  if (element.bytes == 2) return half_to_float(static_cast<uint16_t>(bits));
  return element.bytes == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : std::bit_cast<double>(bits);
}

size_t count_values(const Layout& layout) {
  int64_t count = 1;
  for (const int64_t extent : layout.tensor.shape) {
    if (extent < 0) throw base::broken_input("its shape has a negative extent");
    if (extent > kMaxValues || (count *= extent) > kMaxValues)
      throw base::broken_input(fmt::format("it has more than the limit of {} values", kMaxValues));
  }
  const size_t wanted = static_cast<size_t>(count) * layout.element.bytes;
  if (layout.data.size() != wanted) {
    throw base::broken_input(fmt::format("{}its shape [{}] takes {} bytes, but it holds {}",
                                         layout.data.size() < wanted ? "it is cut short: " : "",
                                         fmt::join(layout.tensor.shape, ", "), wanted, layout.data.size()));
  }
  return static_cast<size_t>(count);
}

Tensor read_values(Layout layout) {
  layout.tensor.values.resize(count_values(layout));
  const Element& element = layout.element;
  layout.tensor.holds_integers = element.kind != 'f' && element.kind != 'B';
  for (double& value : layout.tensor.values)
    value = value_of(take_bits(layout.data, element.bytes, element.big_endian), element);
  return std::move(layout.tensor);
}

Layout ggml_layout(std::string_view bytes) {
  const uint64_t rank = take_bits(bytes, 4);
  const uint64_t name_bytes = take_bits(bytes, 4);
  const uint64_t type = take_bits(bytes, 4);
  if (rank == 0 || rank > kMaxGgmlRank)
    throw base::broken_input(fmt::format("its rank, {}, is not that of a tensor", rank));
  Layout layout;
  for (uint64_t i = 0; i < rank; ++i) layout.tensor.shape.push_back(static_cast<int32_t>(take_bits(bytes, 4)));
  std::ranges::reverse(layout.tensor.shape);
  if (name_bytes > bytes.size()) throw base::broken_input("its name is cut short");
  layout.tensor.name = bytes.substr(0, name_bytes);
  layout.data = bytes.substr(name_bytes);
  switch (type) {
    case 0: layout.element = {'f', 4}; break;
    case 1: layout.element = {'f', 2}; break;
    case 26: layout.element = {'i', 4}; break;
    case 30: layout.element = {'B', 2}; break;
    default: throw base::broken_input(fmt::format("its ggml type {} is not f32, f16, bf16 or i32", type));
  }
  return layout;
}

// What follows `'key':` in the header, which is a Python dictionary.
std::string_view npy_field(std::string_view header, std::string_view key) {
  const size_t value = header.find_first_not_of("'\": ", header.find_first_of("'\"", header.find(key)));
  if (value == std::string_view::npos) throw base::broken_input(fmt::format("its header lacks '{}'", key));
  return header.substr(value);
}

Element npy_element(std::string_view field) {
  const std::string_view type = field.substr(0, std::min<size_t>(field.find_first_of("'\""), 20));
  const Element element =
      type.size() == 3 ? Element{type[1], static_cast<size_t>(type[2] - '0'), type[0] == '>'} : Element{'?'};
  const bool is_number = std::string_view("fiub").find(element.kind) != std::string_view::npos;
  if (!is_number || element.bytes > 8 || !std::has_single_bit(element.bytes) ||
      (element.kind == 'f' && element.bytes == 1))
    throw base::broken_input(fmt::format("its type '{}' is not a plain number; save it as float32", type));
  return element;
}

void from_column_major(Tensor& tensor) {
  const std::vector<double> stored = tensor.values;
  for (size_t i = 0; i < stored.size(); ++i) {
    size_t rest = i;
    size_t place = 0;
    for (const int64_t extent : tensor.shape) {
      place = place * static_cast<size_t>(extent) + rest % static_cast<size_t>(extent);
      rest /= static_cast<size_t>(extent);
    }
    tensor.values[place] = stored[i];
  }
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kNpyMagic); }

bool is_ggml_tensor(std::string_view bytes) {
  try {
    count_values(ggml_layout(bytes));
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }
}

Tensor parse_npy(std::string_view bytes) {
  if (!is_npy(bytes)) throw base::not_my_format("it does not start as an .npy file does");
  bytes.remove_prefix(kNpyMagic.size());
  const uint64_t major_version = take_bits(bytes, 2) & 0xFF;
  const uint64_t header_bytes = take_bits(bytes, major_version == 1 ? 2 : 4);
  if (header_bytes > bytes.size()) throw base::broken_input("its header is cut short");
  const std::string_view header = bytes.substr(0, header_bytes);
  Layout layout{{}, npy_element(npy_field(header, "descr")), bytes.substr(header_bytes)};
  std::string_view shape = npy_field(header, "shape");
  shape = shape.substr(0, shape.find(')'));
  for (size_t at = 0; (at = shape.find_first_not_of("(, L", at)) != std::string_view::npos;) {
    const auto [end, error] =
        std::from_chars(shape.data() + at, shape.data() + shape.size(), layout.tensor.shape.emplace_back());
    if (error != std::errc() || layout.tensor.shape.size() > kMaxRank)
      throw base::broken_input("its shape is not a list of extents");
    at = static_cast<size_t>(end - shape.data());
  }
  Tensor tensor = read_values(std::move(layout));
  if (npy_field(header, "fortran_order").starts_with("True")) from_column_major(tensor);
  return tensor;
}

Tensor parse_ggml_tensor(std::string_view bytes) { return read_values(ggml_layout(bytes)); }

}  // namespace opscope::tensor
