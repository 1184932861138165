// Decides whether a split whose ops are not timed has its start and its end stamped. Each stamp delays the program by
// some 10 us, which is the whole budget of a fast token. But work starts when it is launched or its turn comes, and a
// host that is waiting sees it end. Stamps are then needed only now and again, to measure by how much those are off.
#pragma once

#include <cstdint>
#include <utility>

namespace opscope::record::device {

class StampPacer {
 public:
  static constexpr int64_t kStartPeriodNs = 40'000'000;
  // Ends are stamped a few in a row, since the reader takes the least disturbed of several to align the clocks.
  static constexpr int64_t kEndPeriodNs = 200'000'000;
  static constexpr int kEndsInARow = 4;
  // Splits this far apart can all afford a stamp.
  static constexpr int64_t kLongSplitNs = 25'000'000;
  // A wait that begins later may find the work long done.
  static constexpr int64_t kPromptNs = 200'000;
  // Unless it lasts this long. With several devices, the host waits for each in turn.
  static constexpr int64_t kBlockedNs = 50'000;
  // A program that waits for only some of its splits has them all stamped.
  static constexpr uint64_t kWatchedInARow = 8;

  bool stamps_start(int64_t now_ns, bool required) { return is_due(last_start_ns_, kStartPeriodNs, now_ns, required); }

  // Call for every split. The program is taken to treat it as it did those before.
  bool stamps_end(int64_t now_ns, bool required) {
    const bool is_long = now_ns - std::exchange(submitted_ns_, now_ns) >= kLongSplitNs;
    watched_in_a_row_ = std::exchange(was_awaited_promptly_, false) ? watched_in_a_row_ + 1 : 0;
    if (is_due(last_end_ns_, kEndPeriodNs, now_ns, false)) ends_due_ = kEndsInARow;
    const bool is_in_row = ends_due_ > 0;
    ends_due_ -= is_in_row ? 1 : 0;
    return required || is_long || is_in_row || watched_in_a_row_ < kWatchedInARow;
  }

  // For a split that was not yet submitted when its stamps were decided.
  void saw_submission(int64_t now_ns) { submitted_ns_ = now_ns; }
  void saw_wait(int64_t start_ns, int64_t end_ns) {
    was_awaited_promptly_ =
        was_awaited_promptly_ || start_ns - submitted_ns_ < kPromptNs || end_ns - start_ns > kBlockedNs;
  }

 private:
  static bool is_due(int64_t& last_ns, int64_t period_ns, int64_t now_ns, bool required) {
    if (!required && now_ns - last_ns < period_ns) return false;
    last_ns = now_ns;
    return true;
  }

  int64_t last_start_ns_ = 0;
  int64_t last_end_ns_ = 0;
  int64_t submitted_ns_ = 0;
  uint64_t watched_in_a_row_ = 0;
  int ends_due_ = 0;
  bool was_awaited_promptly_ = false;
};

}  // namespace opscope::record::device
