// The whole terminal, for a view that redraws itself. Only full_screen.cpp sees ncurses, whose names clash with many.
#pragma once

#include <chrono>
#include <string_view>

#include "write/writers.h"

namespace opscope::cli {

class FullScreen {
 public:
  // Keys other than these are their ASCII codes.
  enum Key : int16_t { kNone = -1, kUp = -2, kDown = -3, kResized = -4 };

  // Throws if the terminal is of an unknown kind.
  FullScreen();
  ~FullScreen();
  FullScreen(const FullScreen&) = delete;
  FullScreen& operator=(const FullScreen&) = delete;

  write::Style style() const;
  // The lines above the footer.
  size_t height() const;
  // `text` is as `write::to_text` gives it in this style. What does not fit is left out.
  void draw(std::string_view text, size_t first_line, std::string_view footer);
  int wait_for_key(std::chrono::milliseconds longest);

 private:
  write::Style style_;
  void* screen_;  // ncurses and PDCurses name its type differently
};

}  // namespace opscope::cli
