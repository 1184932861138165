#include "privacy/quoting.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "privacy/anonymous.h"
#include "privacy/redact.h"
#include "privacy/shapes.h"

namespace opscope::privacy {
namespace {

// A long run of letters and digits, mixed as no word and no number is.
bool holds_key(std::string_view word) {
  constexpr long kShortestMixedCaseKey = 12;
  constexpr long kShortestKey = 24;
  const auto is_in_run = [](unsigned char c) { return std::isalnum(c) != 0; };
  for (const auto* at = word.begin(); (at = std::find_if(at, word.end(), is_in_run)) != word.end();) {
    const auto* const begin = std::exchange(at, std::find_if_not(at, word.end(), is_in_run));
    const auto has = [&](int (*is_kind)(int)) {
      return std::any_of(begin, at, [&](unsigned char c) { return is_kind(c) != 0; });
    };
    const bool is_mixed_case = has(std::isupper) && has(std::islower);
    if (has(std::isdigit) && has(std::isalpha) && at - begin >= (is_mixed_case ? kShortestMixedCaseKey : kShortestKey))
      return true;
  }
  return word.starts_with("hf_") || word.starts_with("sk-");
}

bool holds_folder(std::string_view word) {
  word.remove_prefix(std::min(word.size(), word.find_first_not_of("'\"([")));
  return word.starts_with("~/") || word.starts_with("../") || word.starts_with("~\\") ||
         base::begins_with_drive(word) || (word.starts_with('/') && word.find('/', 1) != std::string_view::npos);
}

// An IPv4 address, or a name with dots and a port: `10.1.2.3`, `box.example:50052`.
bool is_network_address(std::string_view word) {
  word.remove_prefix(std::min(word.size(), word.find_first_not_of("'\"([")));
  word = word.substr(0, word.find_last_not_of("'\")],.:;") + 1);
  const std::string_view host = word.substr(0, word.find(':'));
  const long dots = std::ranges::count(host, '.');
  const bool has_port = host.size() < word.size() && is_numeric(word.substr(host.size() + 1));
  return is_numeric(host) ? dots == 3 : dots >= 2 && has_port;
}

// A phrase in quotes counts as one word.
std::string_view first_word(std::string_view text) {
  const size_t end = text.find(' ');
  const size_t quote = text.find_first_of("\"'");
  const bool opens = quote < end && (quote == 0 || text[quote - 1] == '=' || text[quote - 1] == ':');
  if (!opens) return text.substr(0, end);
  const size_t closing = text.find(text[quote], quote + 1);
  return text.substr(0, closing == std::string_view::npos ? closing : text.find(' ', closing));
}

class LineReader {
 public:
  // Empty if the word belongs to a value that has been replaced already.
  std::string take(std::string_view word) {
    const Expected expected = std::exchange(expected_, Expected::kProse);
    const size_t equals = word.find('=');
    const std::string_view name = word.substr(0, equals);
    if (equals != std::string_view::npos && (looks_like_option(name) || looks_like_variable_name(name))) {
      const std::string_view value = word.substr(equals + 1);
      return std::string(name) + '=' + without_folders(redactor().value("", name, value));
    }
    if (looks_like_option(word) && expected != Expected::kPrivateValue) {
      expected_ = expectation_after(word);
      return std::string(word);
    }
    if (expected == Expected::kPrivateValue || expected == Expected::kRestOfPrivateValue) {
      expected_ = Expected::kRestOfPrivateValue;
      return std::string(expected == Expected::kPrivateValue ? kRedacted : "");
    }
    if (expected == Expected::kUnknownValue) return without_folders(redactor().value("", "-", word));
    if (expected == Expected::kRestOfPath && file_name_of(word) != word) {
      expected_ = Expected::kRestOfPath;
      return "";
    }
    std::string shown = without_folders_of_files(word);
    if (word == "Bearer") expected_ = Expected::kKey;
    // A folder's name may hold a space.
    if (holds_folder(shown)) expected_ = Expected::kRestOfPath;
    const bool is_private = expected == Expected::kKey || is_network_address(word) ||
                            word.find("://") != std::string_view::npos || word.find(' ') != std::string_view::npos ||
                            holds_folder(shown) || holds_key(shown);
    return is_private ? std::string(kRedacted) : shown;
  }

 private:
  enum class Expected : uint8_t { kProse, kUnknownValue, kPrivateValue, kRestOfPrivateValue, kRestOfPath, kKey };

  static const Redactor& redactor() {
    static const auto* const shipped = new Redactor;
    return *shipped;
  }

  // Messages name settings in passing, as in "--gpu-layers option will be ignored".
  static Expected expectation_after(std::string_view option) {
    Expected expected = Expected::kUnknownValue;
    for (const char* program : {"llama-cli", "sd-cli", "whisper-cli"}) {
      const Setting* known = redactor().settings().find(program, option);
      if (known && known->kind == ValueKind::kPrivate) return Expected::kPrivateValue;
      if (known) expected = Expected::kProse;
    }
    return expected;
  }

  Expected expected_ = Expected::kProse;
};

}  // namespace

void hide(std::string& text, const std::vector<std::string>& values) {
  for (const std::string& value : values) {
    for (size_t at = 0; !value.empty() && (at = text.find(value, at)) != std::string::npos; at += kRedacted.size())
      text.replace(at, value.size(), kRedacted);
  }
}

std::string quotable(std::string_view line, size_t max_bytes, const std::vector<std::string>& hidden_values) {
  // A key that straddled the cut would not be found, so the cut comes last.
  constexpr size_t kLookAheadBytes = 16 << 10;
  std::string text(line.substr(0, max_bytes + kLookAheadBytes));
  hide(text, hidden_values);
  LineReader reader;
  std::string quoted;
  for (std::string_view rest = text; !rest.empty() && quoted.size() < max_bytes;) {
    const std::string_view spaces = rest.substr(0, rest.find_first_not_of(' '));
    const std::string_view word = first_word(rest.substr(spaces.size()));
    rest.remove_prefix(spaces.size() + word.size());
    if (const std::string shown = reader.take(word); !shown.empty()) quoted.append(spaces).append(shown);
  }
  return quoted.substr(0, max_bytes);
}

}  // namespace opscope::privacy
