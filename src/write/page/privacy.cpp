#include "write/page/privacy.h"

#include <algorithm>
#include <cctype>

namespace opscope::write {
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
    if (!starts_word || is_word_character(text, at + secret.size())) continue;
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

}  // namespace

std::string Privacy::scrub(std::string text) const {
  replace_whole(text, std::string_view(home).substr(0, home.find_last_not_of('/') + 1), "~");
  for (const std::string_view parent : {"/home/", "/users/", "\\users\\"}) replace_homes_under(text, parent);
  if (host == "localhost") return text;
  replace_whole(text, host, "<host>");
  if (host.find('.') != std::string::npos) replace_whole(text, host.substr(0, host.find('.')), "<host>");
  return text;
}

}  // namespace opscope::write
