// The only file that sees simdjson, which is slow to compile.
#include <simdjson.h>

#include <algorithm>
#include <charconv>

#include "read/input/cursor.h"
#include "read/input/json.h"
#include "read/input/limits.h"

namespace opscope::read {
namespace {

namespace ondemand = simdjson::ondemand;

const Json kNull;

bool convert(ondemand::value value, Json& json, size_t depth) {
  const std::string_view token = trim(value.raw_json_token());
  if (token.empty() || depth > limit::kNesting) return false;
  if (token[0] == '"') {
    json.kind = Json::Kind::kString;
    return !value.get_string().get(json.text);
  }
  if (token[0] == '{') {
    json.kind = Json::Kind::kObject;
    json.items.reserve(12);
    for (auto field : value.get_object()) {
      Json& item = json.items.emplace_back();
      ondemand::value member;
      if (field.unescaped_key().get(item.key) || field.value().get(member) || !convert(member, item, depth + 1))
        return false;
    }
  } else if (token[0] == '[') {
    json.kind = Json::Kind::kArray;
    json.items.reserve(4);
    for (auto element : value.get_array()) {
      ondemand::value member;
      if (element.get(member) || !convert(member, json.items.emplace_back(), depth + 1)) return false;
    }
  } else if (token != "null") {
    json.kind = Json::Kind::kScalar;
    json.text = token;
  }
  return !contains(",:]}", token.substr(0, 1));
}

// Escapes the control characters in strings, and replaces each byte that is not part of UTF-8.
std::string repaired(std::string_view text) {
  std::string valid;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const std::string_view character = text.substr(i, byte >= 0xF0 ? 4 : byte >= 0xE0 ? 3 : 2);
    if (byte >= 0x80) {
      const bool is_valid = simdjson::validate_utf8(character.data(), character.size());
      valid += is_valid ? character : "\xEF\xBF\xBD";
      i += is_valid ? character.size() - 1 : 0;
    } else if (in_string && byte < 0x20) {
      constexpr std::string_view kHex = "0123456789abcdef";
      valid.append("\\u00").append({kHex[byte / 16], kHex[byte % 16]});
    } else if (in_string && byte == '\\') {
      const bool escapes = character.size() == 2 && contains("\"\\/bfnrtu", character.substr(1));
      valid += escapes ? character : "\\\\";
      i += escapes ? 1 : 0;
    } else {
      in_string = in_string != (byte == '"');
      valid += text[i];
    }
  }
  return valid;
}

}  // namespace

const Json& Json::operator[](std::string_view name) const {
  const auto found = std::ranges::find(items, name, &Json::key);
  return found == items.end() ? kNull : *found;
}

const Json& Json::at(size_t index) const { return index < items.size() ? items[index] : kNull; }

std::optional<int64_t> Json::integer(int shift) const {
  const bool negative = text.starts_with('-');
  std::string_view digits = text.substr(negative ? 1 : 0);
  int16_t exponent = 0;
  if (const size_t at = digits.find_first_of("eE"); at != std::string_view::npos) {
    const std::string_view power = digits.substr(at + (digits.substr(at + 1).starts_with('+') ? 2 : 1));
    const auto [end, error] = std::from_chars(power.data(), power.data() + power.size(), exponent);
    if (error != std::errc() || end != power.data() + power.size()) return std::nullopt;
    digits = digits.substr(0, at);
  }
  const size_t point = std::min(digits.find('.'), digits.size());
  if (point == 0) return std::nullopt;
  int64_t whole_digits = static_cast<int64_t>(point) + exponent + shift;
  int64_t value = 0;
  for (size_t i = 0; i < digits.size() || (whole_digits > 0 && value > 0); ++i) {
    if (i == point && i < digits.size()) continue;
    const char digit = i < digits.size() ? digits[i] : '0';
    if (!is_digit(digit) || (whole_digits > 0 && value >= limit::kClockNs / 10)) return std::nullopt;
    if (whole_digits > 0) value = value * 10 + (digit - '0');
    if (whole_digits-- == 0 && digit >= '5') ++value;
  }
  return negative ? -value : value;
}

struct JsonParser::State {
  ondemand::parser parser;
  std::string padded;
  Json root;

  // Within an array, a lone number or string is a value like any other.
  bool parse(std::string_view text) {
    padded.assign("[").append(text).append("]").append(simdjson::SIMDJSON_PADDING, ' ');
    root = {};
    ondemand::document document;
    ondemand::value value;
    return !parser.iterate(padded.data(), text.size() + 2, padded.size()).get(document) &&
           !document.get_value().get(value) && convert(value, root, 0) && root.items.size() == 1 &&
           document.current_location().error() == simdjson::OUT_OF_BOUNDS;
  }
};

JsonParser::JsonParser() : state_(std::make_unique<State>()) {}
JsonParser::~JsonParser() = default;

const Json& JsonParser::parse(std::string_view text) {
  return state_->parse(text) || state_->parse(repaired(text)) ? state_->root.items[0] : kNull;
}

}  // namespace opscope::read
