#include "analyze/naming/command_line.h"

#include <algorithm>
#include <cstdlib>

#include "base/text.h"

namespace opscope::analyze {
namespace {

constexpr size_t kMaxRangeValues = 10'000;
constexpr int64_t kMaxValue = int64_t{1} << 31;

int64_t take_number(const char*& at) {
  char* end = nullptr;
  const int64_t value = std::strtoll(at, &end, 10);
  at = end;
  return std::clamp(value, -kMaxValue, kMaxValue);
}

void parse_numbers(const std::string& list, std::vector<int64_t>& values) {
  for (const char* at = list.c_str(); *at >= '0' && *at <= '9'; at += *at == ',' ? 1 : 0) {
    int64_t value = take_number(at);
    const int64_t last = *at == '-' ? take_number(++at) : value;
    const bool multiplies = *at == '*';
    const int64_t step = *at == '+' || multiplies ? take_number(++at) : 1;
    while (value <= last && values.size() < kMaxRangeValues) {
      values.push_back(value);
      value = std::max(multiplies ? value * step : value + step, value + 1);
    }
  }
}

}  // namespace

std::string CommandLine::program() const {
  return arguments_.empty() ? "" : std::string(base::program_name_of(arguments_[0]));
}

bool CommandLine::has(Spellings option) const {
  return std::ranges::any_of(arguments_,
                             [&](const std::string& argument) { return std::ranges::count(option, argument) > 0; });
}

std::vector<int64_t> CommandLine::numbers(Spellings option) const {
  std::vector<int64_t> values;
  for (size_t i = 1; i < arguments_.size(); ++i) {
    if (std::ranges::count(option, arguments_[i - 1]) > 0) parse_numbers(arguments_[i], values);
  }
  return values;
}

std::optional<std::string> CommandLine::value(Spellings option) const {
  for (size_t i = arguments_.size(); i-- > 1;) {
    if (std::ranges::count(option, arguments_[i - 1]) > 0) return arguments_[i];
  }
  return std::nullopt;
}

std::string CommandLine::abridged() const {
  std::string text = program();
  for (size_t i = 1; i < arguments_.size(); ++i) {
    const std::string word =
        arguments_[i].ends_with(".gguf") ? std::string(base::file_name_of(arguments_[i])) : arguments_[i];
    text += word.empty() || word.find(' ') != std::string::npos ? " '" + word + "'" : " " + word;
  }
  return text;
}

}  // namespace opscope::analyze
