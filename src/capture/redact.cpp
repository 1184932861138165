#include "capture/redact.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>

namespace opscope::capture {
namespace {

constexpr size_t kMaxStoredBytes = 1024;

using Words = std::initializer_list<std::string_view>;

bool is_one_of(std::string_view text, Words words) { return std::ranges::find(words, text) != words.end(); }

bool is_alphanumeric(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// True for an option or variable with a word such as `prompt` or `key` in its name.
bool names_a_secret(std::string_view name) {
  if (name.ends_with("n-prompt")) return false;  // llama-bench's token count
  std::string word;
  for (size_t i = 0; i <= name.size(); ++i) {
    if (i < name.size() && is_alphanumeric(name[i])) {
      word += static_cast<char>(std::tolower(static_cast<unsigned char>(name[i])));
      continue;
    }
    if (is_one_of(word, {"prompt",   "prompts", "key",    "keys",          "apikey",  "token",      "secret",
                         "password", "passwd",  "auth",   "authorization", "bearer",  "credential", "credentials",
                         "cookie",   "header",  "prefix", "suffix",        "grammar", "schema",     "kwargs",
                         "message",  "text",    "system", "query"})) {
      return true;
    }
    word.clear();
  }
  return false;
}

bool is_number_list(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789,.+-*") == std::string_view::npos;
}

// Some short options hold text in one program and a count in another.
bool hides_value(std::string_view option, std::string_view value, std::string_view program) {
  if (option == "-p") return !(is_number_list(value) && program.find("bench") != std::string_view::npos);
  if (is_one_of(option, {"-n", "-r", "-j"})) return !is_number_list(value);
  return is_one_of(option, {"-sys", "-hft", "-H"}) || names_a_secret(option);
}

bool is_option(std::string_view argument) {
  return argument.size() > 1 && argument[0] == '-' && !is_number_list(argument);
}

// Prose, a script or JSON, any of which may hold a prompt. A model's path may have spaces and is kept.
bool is_free_text(std::string_view text) {
  if (text.find_first_of("\n\"'{") != std::string_view::npos) return true;
  const bool model_path = text.ends_with(".gguf") && text.find(" -") == std::string_view::npos;
  const auto is_plain = [](char c) { return c > ' ' && c < 0x7F; };
  return !model_path && !std::ranges::all_of(text, is_plain);
}

std::string clean(std::string_view text) {
  const bool known_token = text.starts_with("hf_") || text.starts_with("sk-");
  if (known_token || text.size() > kMaxStoredBytes || is_free_text(text)) return std::string(kRedacted);
  const size_t scheme = text.find("://");
  if (scheme == std::string_view::npos) return std::string(text);
  // A URL may carry credentials before the host and in the query.
  std::string url(text);
  const size_t host = scheme + 3;
  if (const size_t query = url.find('?'); query != std::string::npos) url.replace(query + 1, url.size(), kRedacted);
  if (const size_t at = url.rfind('@'); at != std::string::npos && at > host) url.replace(host, at - host, kRedacted);
  return url;
}

// These take their prompt as plain words after the options.
bool takes_bare_prompt(std::string_view program) { return is_one_of(program, {"llama-simple", "llama-run"}); }

}  // namespace

std::vector<std::string> redact_command(const std::vector<std::string>& command) {
  std::vector<std::string> stored;
  std::string_view program;  // the last one named, since `env`, `taskset` and the like may come first
  std::string_view option;
  for (const std::string_view argument : command) {
    const size_t equals = argument.find('=');
    const std::string_view name = argument.substr(0, equals);
    const bool bare_prompt = takes_bare_prompt(program) && !is_option(argument) && !argument.ends_with(".gguf") &&
                             (option.empty() || !is_number_list(argument));
    // A switch such as --verbose-prompt is followed by another option, not by a value.
    const bool follows_switch = option.starts_with("--") && is_option(argument) &&
                                (option.find("-no-") != std::string_view::npos || option == "--verbose-prompt");
    const bool hidden = !option.empty() && !follows_switch && hides_value(option, argument, program);

    if (hidden || bare_prompt) {
      stored.emplace_back(kRedacted);
    } else if (equals != std::string_view::npos && !is_free_text(name) && name.find(':') == std::string_view::npos) {
      const std::string_view value = argument.substr(equals + 1);
      stored.push_back(std::string(name) + '=' +
                       (hides_value(name, value, program) ? std::string(kRedacted) : clean(value)));
    } else if (stored.empty()) {
      stored.emplace_back(argument.substr(0, kMaxStoredBytes));
    } else {
      stored.push_back(clean(argument));
    }

    const bool names_program = stored.size() == 1 || (option.empty() && base_name(argument).starts_with("llama-"));
    if (names_program && !bare_prompt) program = base_name(argument);
    option = !hidden && is_option(argument) && equals == std::string_view::npos ? argument : std::string_view();
  }
  return stored;
}

std::optional<std::string> redact_variable(std::string_view assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string_view::npos) return std::nullopt;
  const std::string_view name = assignment.substr(0, equals);
  const Words prefixes = {"GGML_", "LLAMA_", "WHISPER_",  "SD_",   "MTMD_", "OMP_",       "GOMP_",
                          "KMP_",  "MKL_",   "OPENBLAS_", "CUDA_", "HIP_",  "OPSCOPE_GPU"};
  if (std::ranges::none_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); })) {
    return std::nullopt;
  }
  return std::string(name.substr(0, kMaxStoredBytes)) + '=' +
         (names_a_secret(name) ? std::string(kRedacted) : clean(assignment.substr(equals + 1)));
}

}  // namespace opscope::capture
