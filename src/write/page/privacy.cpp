#include "write/page/privacy.h"

#include <cctype>

namespace opscope::write {
namespace {

bool is_word_character(const std::string& text, size_t at) {
  return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at]));
}

// `/root` is no part of `/rootfs`, nor the host `gpu` of `gpus`.
void replace_whole(std::string& text, std::string_view secret, std::string_view mask) {
  if (secret.empty()) return;
  for (size_t at = text.find(secret); at != std::string::npos; at = text.find(secret, at + 1)) {
    const bool starts_word = secret[0] == '/' || !is_word_character(text, at - 1);
    if (!starts_word || is_word_character(text, at + secret.size())) continue;
    text.replace(at, secret.size(), mask);
    at += mask.size() - 1;
  }
}

// A capture may come from another machine, whose user is known only by where homes are.
void replace_homes_under(std::string& text, std::string_view parent) {
  // Windows allows spaces in a user's name.
  const char* ends = parent.back() == '\\' ? "\\/\"'\n" : "/\\ \"':;,\t\n";
  for (size_t at = text.find(parent); at != std::string::npos; at = text.find(parent, at + 1)) {
    text.replace(at, std::min(text.find_first_of(ends, at + parent.size()), text.size()) - at, "~");
  }
}

}  // namespace

std::string Privacy::scrub(std::string text) const {
  replace_whole(text, std::string_view(home).substr(0, home.find_last_not_of('/') + 1), "~");
  for (const std::string_view parent : {"/home/", "/Users/", "C:\\Users\\"}) replace_homes_under(text, parent);
  if (host == "localhost") return text;
  replace_whole(text, host, "<host>");
  if (host.find('.') != std::string::npos) replace_whole(text, host.substr(0, host.find('.')), "<host>");
  return text;
}

}  // namespace opscope::write
