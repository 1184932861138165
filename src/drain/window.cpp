#include "drain/window.h"

namespace opscope::drain {
namespace {

// After the last call, for its device's results.
constexpr int64_t kLingeringNs = 20'000'000;
constexpr int64_t kClosingPatienceNs = 5'000'000'000;

}  // namespace

bool open_if_due(const ProcessSetup& setup, Gate& gate, int64_t now_ns) {
  if (now_ns < setup.window_from_ns || now_ns >= setup.window_to_ns) return false;
  gate.open_scopes.store(0);
  gate.recording.store(true, std::memory_order_release);
  gate.accepting.store(true);
  return true;
}

Window::Window(const ProcessSetup& setup, Gate& gate) : setup_(setup), gate_(gate) {}

int64_t Window::due_ns() const {
  switch (state_) {
    case State::kWaiting: return setup_.window_from_ns;
    case State::kOpen: return setup_.window_to_ns;
    case State::kClosing: return monotonic_ns() + kLingeringNs;
    default: return INT64_MAX;
  }
}

void Window::end_at(int64_t now_ns) {
  if (state_ == State::kOpen) setup_.window_to_ns = std::min(setup_.window_to_ns, now_ns);
}

Window::Change Window::advance(int64_t now_ns) {
  if (state_ == State::kWaiting) {
    if (setup_.opened_ns == 0 && open_if_due(setup_, gate_, now_ns)) setup_.opened_ns = now_ns;
    if (setup_.opened_ns != 0) state_ = State::kOpen;
    if (setup_.opened_ns == 0 && now_ns >= setup_.window_to_ns) state_ = State::kClosed;
    return state_ == State::kOpen ? Change::kOpened : Change::kNone;
  }
  if (state_ == State::kOpen && now_ns >= setup_.window_to_ns) {
    state_ = State::kClosing;
    setup_.window_to_ns = quiet_since_ns_ = now_ns;
    gate_.accepting.store(false);
  }
  if (state_ != State::kClosing) return Change::kNone;
  if (gate_.open_scopes.load() > 0) quiet_since_ns_ = now_ns;
  if (now_ns - quiet_since_ns_ < kLingeringNs && now_ns - setup_.window_to_ns < kClosingPatienceNs)
    return Change::kNone;
  state_ = State::kClosed;
  return Change::kClosed;
}

}  // namespace opscope::drain
