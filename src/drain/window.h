// The part of a process's life that is recorded. Only the writer moves it on.
#pragma once

#include "drain/region.h"

namespace opscope::drain {

// Opens the gate if the window includes this moment, and returns whether it did. A process does this itself as it
// starts, so that it need not wait for the writer.
bool open_if_due(const ProcessSetup& setup, Gate& gate, int64_t now_ns);

class Window {
 public:
  enum class Change : uint8_t { kNone, kOpened, kClosed };

  Window(const ProcessSetup& setup, Gate& gate);

  bool is_whole_life() const { return setup_.window_from_ns == 0 && setup_.window_to_ns == INT64_MAX; }
  bool is_closed() const { return state_ == State::kClosed; }
  // 0 if it has not.
  int64_t opened_ns() const { return setup_.opened_ns; }
  // The next moment at which `advance` is due, if that is known.
  int64_t due_ns() const;

  void take_start_signal(int64_t now_ns) {
    if (setup_.window_from_ns == kOnStartSignal) setup_.window_from_ns = now_ns;
  }
  // Has it close as if its time were up.
  void end_at(int64_t now_ns);
  Change advance(int64_t now_ns);

 private:
  enum class State : uint8_t { kWaiting, kOpen, kClosing, kClosed };

  ProcessSetup setup_;
  Gate& gate_;
  int64_t quiet_since_ns_ = 0;
  State state_ = State::kWaiting;
};

}  // namespace opscope::drain
