// What terminals, loggers and bug reports add to a line.
#include <algorithm>
#include <array>

#include "read/input/cursor.h"
#include "read/input/input.h"

namespace opscope::read {
namespace {

// Takes out escape sequences, byte order marks from joined files, and the spaces that browsers substitute.
void append_visible(std::string& text, std::string_view line) {
  for (size_t i = 0; i < line.size(); ++i) {
    const std::string_view rest = line.substr(i);
    if (rest[0] == '\x1B' && rest.starts_with("\x1B[")) {
      for (i += 2; i < line.size() && line[i] >= ' ' && line[i] < '@';) ++i;
    } else if (rest[0] == '\xEF' && rest.starts_with("\xEF\xBB\xBF")) {
      i += 2;
    } else if (rest[0] == '\xC2' && rest.starts_with("\xC2\xA0")) {
      text += ' ';
      ++i;
    } else if (rest[0] != '\x1A') {
      text += rest[0];
    }
  }
}

bool is_level(char letter) { return std::string_view("VDIWEFA").find(letter) != std::string_view::npos; }

bool skip_level(Cursor& line) {
  Cursor after = line;
  const std::string_view word = after.word();
  if (word.size() != 1 || !is_level(word[0])) return false;
  line = after;
  return true;
}

// A date, a time of day or both, or the seconds since a start.
bool skip_time(Cursor& line) {
  Cursor after = line;
  const bool bracketed = after.skip("[");
  bool found = after.skip("#-#-#") || after.skip("#/#/#") || after.skip("#-#");
  if (found) after.skip("T");
  if (Cursor syslog = after; !found && syslog.word().size() == 3 && syslog.integer() && syslog.skip("#:#:#")) {
    after = syslog;
    found = true;
  } else if ((found = after.skip("#:#:#"))) {
    after.skip_adjacent(".#") || after.skip_adjacent(",#");
    after.skip_adjacent("Z") || after.skip_adjacent("+#:#") || after.skip_adjacent("-#:#") ||
        after.skip_adjacent("+#") || after.skip_adjacent("-#");
  } else if (after = line; !(found = after.skip("[ #.#") || after.skip("#.#.#.#"))) {
    constexpr size_t kEpochDigits = 10;
    found = after.rest().find('.') == kEpochDigits && after.skip("#.#");
  }
  if (!found || (bracketed && !after.skip("]"))) return false;
  after.skip_adjacent(":");
  if (!bracketed && !after.rest().empty() && !is_space(after.rest()[0])) return false;
  line = after;
  return true;
}

// What follows the time in `adb logcat`, Android Studio, the journal and llama.cpp's own logger.
void skip_origin(Cursor& line) {
  Cursor threadtime = line;
  Cursor studio = line;
  Cursor journal = line;
  if (threadtime.integer() && threadtime.integer() && skip_level(threadtime) && threadtime.seek(":")) {
    line = threadtime;
  } else if (studio.skip("#-#") && !studio.word().empty() && !studio.word().empty() && skip_level(studio)) {
    line = studio;
  } else if (!journal.word().empty() && journal.word().ends_with("]:")) {
    line = journal;
  } else {
    skip_level(line);
  }
}

// `I/tag( 123): `.
bool skip_logcat_tag(Cursor& line) {
  const std::string_view text = line.rest();
  Cursor after = line;
  if (text.size() <= 2 || !is_level(text[0]) || text[1] != '/' || !after.seek("(") || !after.skip("#):")) return false;
  line = after;
  return true;
}

// Docker Compose's `service-1 | `. A name without a number must be padded, or it could be a cell of a table.
bool skip_service(Cursor& line) {
  Cursor after = line;
  const std::string_view name = after.word();
  const size_t stem = name.find_last_not_of("0123456789");
  if (stem == std::string_view::npos) return false;
  const bool is_numbered = stem + 1 < name.size() && name[stem] == '-';
  const bool is_padded = after.rest().starts_with("  ") &&
                         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_.-") == std::string_view::npos;
  if (!(is_numbered || is_padded) || !after.skip("|") || !after.rest().starts_with(' ')) return false;
  line = after;
  return true;
}

// `[54321] `, as llama-server's router marks the lines of each model's server.
bool skip_port(Cursor& line) {
  constexpr size_t kTagBytes = 7;
  Cursor after = line;
  if (!after.skip("[ #]") || line.rest().size() - after.rest().size() != kTagBytes) return false;
  const bool is_json = after.at_end() || trim(after.rest()).find_first_of(",]}") == 0;
  if (is_json || !after.rest().starts_with(' ')) return false;
  line = after;
  return true;
}

bool skip_tag(Cursor& line, std::string& origin) {
  const std::string_view text = line.rest();
  if (skip_logcat_tag(line)) return true;
  if (!skip_service(line) && !skip_port(line)) return false;
  const std::string_view tag = text.substr(0, text.size() - line.rest().size());
  origin += origin.empty() ? "" : " ";
  origin += trim(tag.substr(0, tag.find('|')));
  return true;
}

std::string_view without_prefixes(std::string_view text, std::string& origin) {
  constexpr int kMostPrefixes = 4;
  for (int i = 0; i < kMostPrefixes && !(text = trim(text)).empty(); ++i) {
    Cursor line(text);
    if (skip_time(line)) {
      skip_origin(line);
    } else if (!((text == ">" || text.starts_with("> ")) && line.skip(">")) && !skip_tag(line, origin)) {
      break;
    }
    text = line.rest();
  }
  text = trim(text);
  return text.starts_with("```") || text.starts_with("~~~") ? "" : text;
}

}  // namespace

Input cleaned(Input input) {
  struct State {
    Input raw;
    std::string visible;
    std::string clean;
    size_t given = 0;
    size_t bytes_before = 0;  // before `clean`
    std::string origin = {};
  };
  const auto origins = std::make_shared<LineOrigins>();
  Input result([state = std::make_shared<State>(State{std::move(input), "", ""}), noted = std::weak_ptr(origins)](
                   char* buffer, size_t size) {
    if (state->given == state->clean.size()) {
      state->bytes_before += state->clean.size();
      state->clean.clear();
      state->given = 0;
    }
    for (std::string_view line; state->clean.size() < size && !(line = state->raw.read_line()).empty();) {
      // A bare CR is kept as such, so that a progress bar's updates do not count as lines.
      const char end = line.back();
      state->visible.clear();
      append_visible(state->visible, line);
      std::string origin;
      const std::string_view text = without_prefixes(state->visible, origin);
      if (const auto list = noted.lock(); list && origin != state->origin)
        list->emplace_back(state->bytes_before + state->clean.size(), state->origin = origin);
      state->clean += text;
      if (end == '\n' || end == '\r') state->clean += end;
    }
    const size_t count = state->clean.copy(buffer, size, state->given);
    state->given += count;
    return count;
  });
  result.line_origins = origins;
  return result;
}

}  // namespace opscope::read
