#include "write/text_layout.h"

#include <algorithm>
#include <array>

#include "base/unicode/characters.h"

namespace opscope::write {
namespace {

std::vector<base::Character> characters_of(std::string_view text) {
  std::vector<base::Character> characters;
  while (!text.empty()) text.remove_prefix(characters.emplace_back(base::first_character(text)).bytes.size());
  return characters;
}

}  // namespace

size_t width_of(std::string_view text) {
  size_t width = 0;
  for (const base::Character& character : characters_of(text)) width += character.columns;
  return width;
}

std::string shorten(std::string_view text, size_t width) {
  if (width_of(text) <= width) return std::string(text);
  const std::vector<base::Character> characters = characters_of(text);
  std::string head;
  std::string tail;
  size_t used = 1;
  size_t first = 0;
  for (; used + characters[first].columns <= (2 * width + 2) / 3; ++first) {
    head += characters[first].bytes;
    used += characters[first].columns;
  }
  for (size_t last = characters.size() - 1; used + characters[last].columns <= width; --last) {
    tail.insert(0, characters[last].bytes);
    used += characters[last].columns;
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
  for (const base::Character& character : characters_of(text)) {
    const auto* found = std::ranges::find(kStandIns, character.bytes, &std::pair<std::string_view, char>::first);
    ascii.append(character.bytes.size() == 1 ? 1 : character.columns, character.bytes.size() == 1 ? character.bytes[0]
                                                                      : found == kStandIns.end()  ? '?'
                                                                                                  : found->second);
  }
  return ascii;
}

}  // namespace opscope::write
