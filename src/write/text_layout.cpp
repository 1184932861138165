#include "write/text_layout.h"

#include <algorithm>
#include <array>

namespace opscope::write {
namespace {

std::vector<std::string_view> characters_of(std::string_view text) {
  std::vector<std::string_view> characters;
  while (!text.empty()) {
    size_t length = 1;
    while (length < text.size() && (static_cast<unsigned char>(text[length]) & 0xC0) == 0x80) ++length;
    characters.push_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  return characters;
}

// UTF-8 sorts like the code points that it encodes. The ranges are CJK, Hangul, full-width forms and emoji.
size_t character_width(std::string_view c) {
  const bool wide = (c >= "\u2E80" && c < "\uA4D0") || (c >= "\uAC00" && c < "\uD7A4") ||
                    (c >= "\uFF00" && c < "\uFF61") || c >= "\U0001F300";
  return wide ? 2 : c >= "\u0300" && c < "\u0370" ? 0 : 1;
}

}  // namespace

size_t width_of(std::string_view text) {
  size_t width = 0;
  for (const std::string_view character : characters_of(text)) width += character_width(character);
  return width;
}

std::string shorten(std::string_view text, size_t width) {
  if (width_of(text) <= width) return std::string(text);
  const std::vector<std::string_view> characters = characters_of(text);
  std::string head;
  std::string tail;
  size_t used = 1;
  size_t first = 0;
  for (; used + character_width(characters[first]) <= (2 * width + 2) / 3; ++first) {
    head += characters[first];
    used += character_width(characters[first]);
  }
  for (size_t last = characters.size() - 1; used + character_width(characters[last]) <= width; --last) {
    tail.insert(0, characters[last]);
    used += character_width(characters[last]);
  }
  return head + "…" + tail;
}

std::vector<std::string> wrap(std::string_view text, size_t width) {
  std::vector<std::string> lines(1);
  while (!text.empty()) {
    const std::string word = shorten(text.substr(0, text.find(' ')), width);
    text.remove_prefix(std::min(text.find(' '), text.size() - 1) + 1);
    if (!lines.back().empty() && width_of(lines.back()) + 1 + width_of(word) > width) lines.emplace_back();
    lines.back() += lines.back().empty() ? word : " " + word;
  }
  return lines;
}

std::string to_ascii(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, char>, 7> kStandIns = {
      {{"µ", 'u'}, {"×", 'x'}, {"·", '|'}, {"…", '~'}, {"±", '~'}, {"→", '>'}, {"█", '#'}}};
  std::string ascii;
  for (const std::string_view character : characters_of(text)) {
    const auto* found = std::ranges::find(kStandIns, character, &std::pair<std::string_view, char>::first);
    ascii.append(character.size() == 1 ? 1 : character_width(character), character.size() == 1      ? character[0]
                                                                         : found == kStandIns.end() ? '?'
                                                                                                    : found->second);
  }
  return ascii;
}

}  // namespace opscope::write
