#include "model/roof.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace opscope::model {
namespace {

constexpr std::array kBandwidthKinds = {roof::kMemory, roof::kCache, roof::kHostToDevice, roof::kDeviceToHost};
constexpr std::array kArithmeticKinds = {roof::kF32, roof::kTf32, roof::kF16, roof::kInt8};

template <class Number>
bool parse_positive(std::string_view text, Number& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() && value > 0 && static_cast<double>(value) < 1e15;
}

std::string_view take_until(std::string_view& text, char separator) {
  const size_t end = std::min(text.find(separator), text.size());
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  return taken;
}

}  // namespace

bool Roof::is_bandwidth() const { return std::ranges::count(kBandwidthKinds, kind) > 0; }

std::string format_roof(const Roof& roof) {
  std::array<char, 32> number{};
  std::to_chars(number.data(), number.data() + number.size() - 1, roof.per_second / 1e9, std::chars_format::general, 6);
  std::string text = roof.device + ':' + roof.kind + '=' + number.data();
  if (roof.threads > 0) text += ",threads=" + std::to_string(roof.threads);
  if (roof.size_bytes > 0) text += ",bytes=" + std::to_string(roof.size_bytes);
  return text;
}

std::optional<Roof> parse_roof(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == 0 || colon == std::string_view::npos) return std::nullopt;
  Roof roof;
  roof.device = text.substr(0, colon);
  text.remove_prefix(colon + 1);
  roof.kind = take_until(text, '=');
  if (!roof.is_bandwidth() && std::ranges::count(kArithmeticKinds, roof.kind) == 0) return std::nullopt;
  if (!parse_positive(take_until(text, ','), roof.per_second)) return std::nullopt;
  roof.per_second *= 1e9;
  while (!text.empty()) {
    const std::string_view key = take_until(text, '=');
    if (key != "threads" && key != "bytes") return std::nullopt;
    if (!parse_positive(take_until(text, ','), key == "threads" ? roof.threads : roof.size_bytes)) return std::nullopt;
  }
  return roof;
}

}  // namespace opscope::model
