#include "cli/output/full_screen.h"

#include <clocale>
#include <cstdlib>
#include <thread>

#include "base/error.h"
#include "cli/output/terminal.h"
#include "os/process.h"

#define NCURSES_NOMACROS
#include <curses.h>

namespace opscope::cli {
namespace {

// The codes with which `write::to_text` paints. Each colour's pair has the colour's own number.
int attribute_of(std::string_view code) {
  if (code == "1") return A_BOLD;
  if (code == "2") return A_DIM;
  if (code == "33") return COLOR_PAIR(COLOR_YELLOW);
  return code == "36" ? COLOR_PAIR(COLOR_CYAN) : 0;
}

void draw_line(WINDOW* window, int row, std::string_view line) {
  wmove(window, row, 0);
  while (!line.empty()) {
    const size_t escape = std::min(line.find('\x1B'), line.size());
    waddstr(window, std::string(line.substr(0, escape)).c_str());
    const size_t end = line.find('m', escape);
    if (end == std::string_view::npos) break;
    wattrset(window, attribute_of(line.substr(escape + 2, end - escape - 2)));
    line.remove_prefix(end + 1);
  }
}

SCREEN* open_screen(bool unicode) {
  std::setlocale(LC_CTYPE, unicode ? "C.UTF-8" : "C");
  // A wheel's own ncurses does not know where a system keeps these. The empty entry stands for the library's defaults.
  if (!std::getenv("TERMINFO_DIRS"))
    os::set_variable("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo:");
  SCREEN* opened = newterm(nullptr, stdout, stdin);
  if (!opened) throw base::system_failure("this kind of terminal is not known here; try TERM=xterm-256color");
  return opened;
}

}  // namespace

FullScreen::FullScreen() : style_(style_for(stdout)), screen_(open_screen(style_.unicode)) {
  // Ctrl-C then arrives as a key, so that the caller can clean up.
  raw();
  noecho();
  keypad(stdscr, true);
  curs_set(0);
  if (!style_.colour || start_color() == ERR) return;
  use_default_colors();
  for (const int16_t colour : {int16_t{COLOR_YELLOW}, int16_t{COLOR_CYAN}}) init_pair(colour, colour, -1);
}

FullScreen::~FullScreen() {
  endwin();
  delscreen(static_cast<SCREEN*>(screen_));
}

write::Style FullScreen::style() const {
  constexpr int kNarrowest = 40;
  return {static_cast<size_t>(std::max(COLS, kNarrowest)), style_.colour, style_.unicode};
}

size_t FullScreen::height() const { return static_cast<size_t>(std::max(LINES - 1, 0)); }

void FullScreen::draw(std::string_view text, size_t first_line, std::string_view footer) {
  werase(stdscr);
  for (size_t line = 0; !text.empty() && line < first_line + height(); ++line) {
    const size_t end = std::min(text.find('\n'), text.size() - 1);
    if (line >= first_line) {
      // A line that is too long has run on into this one.
      wmove(stdscr, static_cast<int>(line - first_line), 0);
      wclrtobot(stdscr);
      draw_line(stdscr, static_cast<int>(line - first_line), text.substr(0, end));
    }
    text.remove_prefix(end + 1);
  }
  wattrset(stdscr, A_REVERSE);
  draw_line(stdscr, LINES - 1, std::string(footer) + std::string(static_cast<size_t>(COLS), ' '));
  wattrset(stdscr, A_NORMAL);
  wrefresh(stdscr);
}

int FullScreen::wait_for_key(std::chrono::milliseconds longest) {
  const auto end = std::chrono::steady_clock::now() + longest;
  wtimeout(stdscr, static_cast<int>(longest.count()));
  switch (const int key = wgetch(stdscr)) {
    case KEY_UP: return kUp;
    case KEY_DOWN: return kDown;
    // PDCurses must be told to take the new size, which does nothing to ncurses.
    case KEY_RESIZE: resize_term(0, 0); return kResized;
    // That comes at once if the input has been closed.
    case ERR: std::this_thread::sleep_until(end); return kNone;
    default: return key;
  }
}

}  // namespace opscope::cli
