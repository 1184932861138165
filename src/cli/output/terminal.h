// Output, and what the terminal that it goes to can show.
#pragma once

#include <chrono>
#include <cstdio>

#include "write/writers.h"

namespace opscope::cli {

// One that can move its cursor.
bool is_capable_terminal(std::FILE* stream);
write::Style style_for(std::FILE* stream);

// Throws if the text cannot be written.
void print(std::FILE* stream, std::string_view text);

// One line on stderr.
void tell(std::string_view message);

// A line on stderr that appears only on a terminal and once the work has taken a noticeable time, and then vanishes.
class ProgressLine {
 public:
  explicit ProgressLine(bool at_once = false)
      : next_(std::chrono::steady_clock::now() + std::chrono::milliseconds(at_once ? 0 : 300)) {}
  ~ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

  void show(std::string_view activity, double fraction);

 private:
  std::chrono::steady_clock::time_point next_;
  bool shown_ = false;
};

}  // namespace opscope::cli
