#include "privacy/anonymous.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "privacy/settings.h"
#include "privacy/shapes.h"

namespace opscope::privacy {
namespace {

bool is_word_character(const std::string& text, size_t at) {
  return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at]));
}

// As in `-I/usr/include`.
bool follows_option(const std::string& text, size_t at) { return at >= 2 && text[at - 2] == '-'; }

// `/root` is no part of `/rootfs`, nor the host `gpu` of `gpus`.
void replace_whole(std::string& text, std::string_view secret, std::string_view mask) {
  if (secret.empty()) return;
  for (size_t at = text.find(secret); at != std::string::npos; at = text.find(secret, at + 1)) {
    const bool starts_word = !is_word_character(text, at - 1) || (secret[0] == '/' && follows_option(text, at));
    const bool is_namespace = text.compare(at + secret.size(), 2, "::") == 0;
    if (!starts_word || is_word_character(text, at + secret.size()) || is_namespace) continue;
    text.replace(at, secret.size(), mask);
    at += mask.size() - 1;
  }
}

// A capture may come from another machine, whose user is known only by where homes are. Those may be mounted anywhere,
// so the name goes wherever it stands, and the folders before it stay. `parent` is in lower case.
void replace_homes_under(std::string& text, std::string_view parent) {
  const auto is_same = [](unsigned char a, char b) { return std::tolower(a) == b; };
  for (size_t at = 0; at < text.size(); ++at) {
    at = static_cast<size_t>(std::search(text.begin() + at, text.end(), parent.begin(), parent.end(), is_same) -
                             text.begin());
    if (at == text.size()) return;
    const bool has_drive =
        at >= 2 && text[at - 1] == ':' && is_word_character(text, at - 2) && !is_word_character(text, at - 3);
    // Windows allows spaces in a user's name.
    const bool is_windows = has_drive || parent[0] == '\\' || (at >= 6 && text.compare(at - 6, 5, "/mnt/") == 0);
    const size_t name = at + parent.size();
    const size_t end = std::min(text.find_first_of(is_windows ? "\\/\"'\n" : "/\\ \"':;,\t\n", name), text.size());
    const bool is_nested = !has_drive && is_word_character(text, at - 1) && !follows_option(text, at);
    at = is_nested ? name : has_drive && parent != "/home/" ? at - 2 : at;
    text.replace(at, end - at, is_nested ? "<user>" : "~");
  }
}

// As in `RPC0[10.0.0.5:50052]`.
void replace_rpc_hosts(std::string& text) {
  for (size_t at = 0; (at = text.find("RPC", at)) != std::string::npos; ++at) {
    const size_t opening = text.find_first_not_of("0123456789", at + 3);
    const size_t port = text.rfind(':', text.find(']', at));
    if (opening < port && port != std::string::npos && text[opening] == '[')
      text.replace(opening + 1, port - opening - 1, "<host>");
  }
}

// It may be followed by a line's number, as in `ggml.c:12:` and `model.py(40)`.
bool ends_like_a_file(std::string_view name) {
  name = name.substr(0, name.find_first_of(":(+@"));
  while (name.ends_with('.')) name.remove_suffix(1);
  const size_t dot = name.rfind('.');
  return names_model_or_code(name) ||
         (dot != std::string_view::npos && is_listed(name.substr(dot + 1),
                                                     "c cc cpp cu cuh h hpp cl go rs js bin pt pth json txt log csv "
                                                     "toml png wav npy tensor opscope bundle dump"));
}

}  // namespace

std::string without_folders(std::string_view word) {
  const size_t equals = word.find('=');
  const bool is_named = equals != std::string_view::npos && equals < word.find_first_of("/\\");
  std::string text(word.substr(0, is_named ? equals + 1 : 0));
  base::any_part(word.substr(text.size()), ",", [&](std::string_view path) {
    // `3/1` is a split of tensors, and `CUDA0/CUDA1` a list of devices, to llama-bench.
    const bool is_list = is_numeric(path) || (!path.starts_with('/') && !base::begins_with_drive(path) &&
                                              !path.starts_with('~') && looks_like_variable_name(file_name_of(path)));
    while (path.size() > 1 && file_name_of(path).empty()) path.remove_suffix(1);
    text.append(is_list ? path : file_name_of(path)) += ',';
    return false;
  });
  text.pop_back();
  return text;
}

std::string without_folders_of_words(std::string text) {
  for (size_t at = 0; at < text.size(); at = std::min(text.find(' ', at), text.size()) + 1) {
    if (text[at] == '/' || base::begins_with_drive(std::string_view(text).substr(at)))
      text.erase(at, text.find_last_of("/\\", text.find(' ', at)) + 1 - at);
  }
  return text;
}

std::string without_folders_of_files(std::string_view text) {
  constexpr std::string_view kBoundaries = " \t\n\"'`=,;<>[]";
  std::string kept;
  for (size_t slash = 0; (slash = text.find_first_of("/\\")) != std::string_view::npos;) {
    const size_t begin = text.find_last_of(std::string(kBoundaries) + '(', slash) + 1;
    const size_t end = std::min(text.find_first_of(std::string(kBoundaries) + ')', slash), text.size());
    const size_t name = text.find_last_of("/\\", end - 1) + 1;
    kept.append(text.substr(0, ends_like_a_file(text.substr(name, end - name)) ? begin : name));
    text.remove_prefix(name);
  }
  return kept.append(text);
}

std::string Identity::scrub(std::string text) const {
  replace_whole(text, std::string_view(home).substr(0, home.find_last_not_of("/\\") + 1), "~");
  for (const std::string_view parent : {"/home/", "/users/", "\\users\\"}) replace_homes_under(text, parent);
  replace_rpc_hosts(text);
  // These names tell nobody which machine it is, and to replace them would spoil those of programs and tensors.
  constexpr std::string_view kCommonWords = "localhost llama ollama whisper sd ggml cpu gpu cuda server main model";
  const std::string short_name = host.substr(0, host.find('.'));
  if (short_name != host) replace_whole(text, host, "<host>");
  if (!is_listed(short_name, kCommonWords)) replace_whole(text, short_name, "<host>");
  return text;
}

}  // namespace opscope::privacy
