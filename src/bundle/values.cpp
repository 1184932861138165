#include "bundle/values.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

#include "bundle/errors.h"

namespace opscope::bundle {
namespace {

template <class T>
std::optional<T> parse_all(std::string_view text, auto... base) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

struct ScalarType {
  std::string_view name;
  size_t bytes;
  bool is_whole;
  std::optional<std::string> (*read)(std::string_view text);
  std::optional<std::string> (*write)(std::string_view bytes);
};

template <class T>
constexpr ScalarType scalar(std::string_view name) {
  const auto read = [](std::string_view text) -> std::optional<std::string> {
    const std::optional<T> value = parse_all<T>(text);
    if (!value) return std::nullopt;
    return std::string(reinterpret_cast<const char*>(&*value), sizeof(T));
  };
  const auto write = [](std::string_view bytes) -> std::optional<std::string> {
    T value{};
    bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
    const auto wide = static_cast<double>(value);
    if (!std::isfinite(wide) || (wide == 0 && std::signbit(wide))) return std::nullopt;
    std::array<char, 40> text{};
    return std::string(text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr);
  };
  return {name, sizeof(T), std::is_integral_v<T>, read, write};
}

constexpr std::array kScalarTypes = {scalar<int8_t>("char"),     scalar<uint8_t>("uchar"),  scalar<int16_t>("short"),
                                     scalar<uint16_t>("ushort"), scalar<int32_t>("int"),    scalar<uint32_t>("uint"),
                                     scalar<int64_t>("long"),    scalar<uint64_t>("ulong"), scalar<float>("float"),
                                     scalar<double>("double")};

const ScalarType* type_of(const Argument& argument) {
  for (const ScalarType& type : kScalarTypes) {
    if (type.name == argument.type && (argument.value.empty() || argument.value.size() == type.bytes)) return &type;
  }
  return nullptr;
}

}  // namespace

std::optional<uint64_t> parse_whole(std::string_view text) { return parse_all<uint64_t>(text); }

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) text.append({kDigits[byte >> 4], kDigits[byte & 15]});
  return text;
}

std::string from_hex(std::string_view text) {
  std::string bytes;
  for (size_t at = 0; at < text.size() || bytes.empty(); at += 2) {
    const auto byte = at + 2 <= text.size() ? parse_all<uint8_t>(text.substr(at, 2), 16) : std::nullopt;
    if (!byte) fail("'", text.substr(0, 40), "' is not pairs of hexadecimal digits");
    bytes += static_cast<char>(*byte);
  }
  return bytes;
}

std::optional<std::string> number_in(const Argument& argument) {
  const ScalarType* type = argument.value.empty() ? nullptr : type_of(argument);
  return type ? type->write(argument.value) : std::nullopt;
}

void set_value(Argument& argument, const std::string& text) {
  const ScalarType* known = type_of(argument);
  std::optional<std::string> bytes;
  if (text.starts_with("hex:")) bytes = from_hex(text.substr(4));
  for (const ScalarType& type : kScalarTypes) {
    const bool may_be = type.bytes == argument.value.size() && argument.type != "half" &&
                        type.is_whole == (text.find_first_of(".en") == std::string::npos);
    if (!bytes && (known ? &type == known : may_be)) bytes = type.read(text);
  }
  if (!bytes || (!argument.value.empty() && bytes->size() != argument.value.size())) {
    fail("'", text, "' is not a value of ",
         known ? concat("type ", known->name) : concat(argument.value.size(), " bytes"),
         "; write a number that fits, or hex: and its bytes");
  }
  argument.value = *bytes;
}

}  // namespace opscope::bundle
