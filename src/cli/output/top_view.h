// Shows a run that goes on: on a terminal until the user leaves, and anywhere else once.
#pragma once

#include "analyze/live/dashboard.h"
#include "cli/output/full_screen.h"
#include "library/following.h"

namespace opscope::cli {

class TopView {
 public:
  struct Settings {
    std::string by;  // one of `kKeys`
    std::optional<std::chrono::nanoseconds> duration;
  };

  TopView(const std::string& path, const read::FollowOptions& options, Settings settings);

  // Takes a fraction of a second. Returns false once the view is over.
  bool goes_on();
  // Gives the terminal back, and prints what the view showed last.
  void finish(bool process_is_gone = false);

  // Each is chosen by its first letter.
  static constexpr std::array<std::string_view, 6> kKeys = {"op", "layer", "weight", "shape", "backend", "phase"};

 private:
  std::string text(const write::Style& style, size_t height) const;
  bool is_time_up() const;
  bool take_key(int key);

  library::FollowedRun run_;
  analyze::Dashboard dashboard_;
  Settings settings_;
  std::optional<FullScreen> screen_;
  size_t first_line_ = 0;
  std::optional<std::chrono::steady_clock::time_point> caught_up_at_;
};

}  // namespace opscope::cli
