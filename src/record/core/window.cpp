#include "record/core/window.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "capture/settings.h"
#include "record/core/clock.h"

namespace opscope::record {
namespace {

// Lets calls that began before the hooks were there come to their end.
constexpr int64_t kSettlingNs = 100'000'000;
// After the last call, for its device's results.
constexpr int64_t kLingeringNs = 20'000'000;
constexpr int64_t kPatienceNs = 5'000'000'000;

bool is_locked(const char* path) {
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return errno == EMFILE || errno == ENFILE;
  struct flock lock {};
  lock.l_type = F_RDLCK;
  const bool locked = fcntl(file, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
  close(file);
  return locked;
}

}  // namespace

Window Window::from_settings() {
  Window window;
  if (const char* text = std::getenv(capture::kWindowVariable)) {
    char* rest = nullptr;
    window.from_ns_ = std::strtoll(text, &rest, 10);
    if (*rest == ':') window.to_ns_ = std::strtoll(rest + 1, nullptr, 10);
  }
  return window;
}

Window Window::leased(const char* path) {
  Window window;
  window.from_ns_ = monotonic_ns() + kSettlingNs;
  window.lease_ = path;
  return window;
}

int64_t Window::due_ns() const {
  switch (state_) {
    case State::kWaiting: return from_ns_;
    case State::kOpen: return to_ns_;
    case State::kClosing: return monotonic_ns() + kLingeringNs;
    default: return INT64_MAX;
  }
}

Window::Change Window::advance(int64_t now_ns) {
  if (state_ == State::kWaiting && now_ns >= to_ns_) state_ = State::kClosed;
  if (state_ == State::kWaiting && now_ns >= from_ns_) {
    state_ = State::kOpen;
    opened_ns_ = now_ns;
    detail::open_scopes.store(0);
    detail::recording.store(true, std::memory_order_release);
    detail::accepting.store(true);
    return Change::kOpened;
  }
  if (state_ == State::kOpen && (now_ns >= to_ns_ || (lease_ && !is_locked(lease_)))) {
    state_ = State::kClosing;
    to_ns_ = quiet_since_ns_ = now_ns;
    detail::accepting.store(false);
  }
  if (state_ != State::kClosing) return Change::kNone;
  if (detail::open_scopes.load() > 0) quiet_since_ns_ = now_ns;
  if (now_ns - quiet_since_ns_ < kLingeringNs && now_ns - to_ns_ < kPatienceNs) return Change::kNone;
  state_ = State::kClosed;
  return Change::kClosed;
}

}  // namespace opscope::record
