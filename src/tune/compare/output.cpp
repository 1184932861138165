#include "tune/compare/output.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <optional>

#include "base/error.h"
#include "base/unicode/encoding.h"
#include "base/whole_file.h"
#include "flags/files.h"
#include "tune/compare/png.h"

namespace opscope::tune {
namespace {

constexpr size_t kMaxFileBytes = size_t{1} << 30;
constexpr size_t kMaxTextBytes = size_t{64} << 20;

// `nan` and `inf` among them, but not the words Nan and Infinity, nor an identifier that a double cannot hold.
std::optional<double> as_number(std::string_view word) {
  constexpr size_t kExactDigits = 15;
  const bool is_identifier =
      word.size() > kExactDigits && word.find_first_not_of("0123456789") == std::string_view::npos;
  if (is_identifier || word == "Nan" || word == "Infinity" || word == "infinity") return std::nullopt;
  if (word.starts_with('+')) word.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(value) : std::nullopt;
}

Output parse_output(std::string_view bytes, const std::string& path) {
  if (is_png(bytes)) return {Output::Kind::kImage, parse_png(bytes), {}, {}};
  if (tensor::is_npy(bytes) || path.ends_with(".npy")) return {Output::Kind::kTensor, tensor::parse_npy(bytes), {}, {}};
  if (path.ends_with(".tensor") || tensor::is_ggml_tensor(bytes))
    return {Output::Kind::kTensor, tensor::parse_ggml_tensor(bytes), {}, {}};
  if (path.ends_with(".png")) throw base::not_my_format("it does not start as a PNG does");
  if (bytes.size() > kMaxTextBytes)
    throw base::broken_input("it is no PNG, .tensor or .npy, and is past the limit of 64 MiB for text");
  const std::string text = base::to_utf8(bytes);
  if (text.find('\0') != std::string::npos) throw base::not_my_format("it is not a PNG, a .tensor, an .npy or text");
  return parse_text(text);
}

}  // namespace

std::string Output::kind_name() const {
  return kind == Kind::kImage ? "image" : kind == Kind::kTensor ? "tensor" : "text";
}

Output read_output(const std::string& path) {
  const std::string bytes = base::read_whole_file(path, kMaxFileBytes);
  try {
    return parse_output(bytes, path);
  } catch (const base::Error& error) {
    throw error.within("cannot read " + path);
  }
}

Output parse_text(std::string_view text) {
  constexpr std::string_view kBreaks = " \t\r\n\x1A,;=[]()";
  constexpr std::string_view kSigns = "=[]()";
  Output output;
  size_t line = 1;
  for (size_t at = 0; at < text.size();) {
    const bool is_sign = kSigns.find(text[at]) != std::string_view::npos;
    const size_t end = is_sign ? at + 1 : std::min(text.find_first_of(kBreaks, at), text.size());
    if (end == at) {
      line += text[at] == '\n' || (text[at] == '\r' && text.substr(at + 1, 1) != "\n") ? 1 : 0;
      ++at;
      continue;
    }
    const std::optional<double> number = as_number(text.substr(at, end - at));
    if (number) output.numbers.values.push_back(*number);
    output.words.emplace_back(number ? "" : text.substr(at, end - at));
    output.word_lines.push_back(line);
    at = end;
  }
  output.numbers.shape = {static_cast<int64_t>(output.numbers.values.size())};
  return output;
}

}  // namespace opscope::tune
