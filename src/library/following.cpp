#include "library/following.h"

namespace opscope::library {

bool FollowedRun::catch_up(const std::function<void(analyze::Update)>& take) {
  using Clock = std::chrono::steady_clock;
  for (const auto start = Clock::now(); Clock::now() < start + kPeriod;) {
    analyze::Update update = monitor_.update(std::chrono::nanoseconds(Clock::now().time_since_epoch()).count());
    const bool is_behind = update.is_behind;
    take(std::move(update));
    if (!is_behind) return true;
  }
  return false;
}

}  // namespace opscope::library
