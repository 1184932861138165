#include "cli/output/top_view.h"

#include <fmt/format.h>

#include <thread>

#include "cli/output/terminal.h"

namespace opscope::cli {
namespace {

constexpr int kControlC = 3;
// Without a terminal. It is long enough for the first findings of a program that was only just attached to.
constexpr std::chrono::seconds kWatchingOnce{6};
constexpr std::chrono::seconds kWatchingEndedRun{3};
constexpr size_t kPrintedLines = 48;
constexpr size_t kFewestRows = 5;

size_t count_lines(std::string_view text) { return static_cast<size_t>(std::ranges::count(text, '\n')); }

}  // namespace

TopView::TopView(const std::string& path, const read::FollowOptions& options, Settings settings)
    : run_(path, options), settings_(std::move(settings)) {
  if (is_capable_terminal(stdout)) screen_.emplace();
}

std::string TopView::text(const write::Style& style, size_t height) const {
  constexpr size_t kLinesAroundRows = 4;
  const std::string status = write::to_text(dashboard_.status(), style);
  const std::string findings = write::to_text(dashboard_.findings(), style);
  const size_t taken = count_lines(status) + count_lines(findings) + kLinesAroundRows;
  const size_t rows = std::max(height - std::min(height, taken), kFewestRows);
  return status + write::to_text(dashboard_.rows(settings_.by, rows), style) + findings;
}

bool TopView::is_time_up() const {
  if (!caught_up_at_ || (screen_ && !settings_.duration)) return false;
  const auto watched = std::chrono::steady_clock::now() - *caught_up_at_;
  const std::chrono::nanoseconds usual = dashboard_.has_ended() ? kWatchingEndedRun : kWatchingOnce;
  // Steps are shown only after their late records have come, so at first a busy program looks like an idle one.
  if (!dashboard_.has_rows() && watched <= usual) return false;
  return watched > settings_.duration.value_or(usual);
}

bool TopView::goes_on() {
  const bool has_caught_up = run_.catch_up([&](analyze::Update update) { dashboard_.take(std::move(update)); });
  const auto pause = has_caught_up ? library::FollowedRun::kPeriod : std::chrono::milliseconds(0);
  if (has_caught_up && !caught_up_at_) caught_up_at_ = std::chrono::steady_clock::now();
  if (is_time_up()) return false;
  if (!screen_) {
    std::this_thread::sleep_for(pause);
    return true;
  }
  const std::string shown = text(screen_->style(), screen_->height());
  const size_t hidden = count_lines(shown) - std::min(count_lines(shown), screen_->height());
  first_line_ = std::min(first_line_, hidden);
  std::string footer = hidden > 0 ? " q quit  j/k scroll" : " q quit";
  for (const std::string_view key : kKeys) footer += fmt::format("  {} {}", key[0], key);
  screen_->draw(shown, first_line_, footer);
  return take_key(screen_->wait_for_key(pause));
}

bool TopView::take_key(int key) {
  if (key == FullScreen::kDown || key == 'j') ++first_line_;
  if ((key == FullScreen::kUp || key == 'k') && first_line_ > 0) --first_line_;
  for (const std::string_view by : kKeys) {
    if (key == by[0]) settings_.by = by;
  }
  return key != 'q' && key != kControlC;
}

void TopView::finish(bool process_is_gone) {
  if (process_is_gone) dashboard_.note_end();
  const size_t height = screen_ ? screen_->height() : kPrintedLines;
  screen_.reset();
  print(stdout, text(style_for(stdout), height));
}

}  // namespace opscope::cli
