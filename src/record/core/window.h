// The part of a process's life that is recorded. Only the writer's thread moves it on.
#pragma once

#include <atomic>
#include <cstdint>

namespace opscope::record {

namespace detail {
// Whether anything is written, and whether new calls and graphs are still taken up.
inline std::atomic<bool> recording = false;
inline std::atomic<bool> accepting = false;
inline std::atomic<int> open_scopes = 0;
}  // namespace detail

// Held during a call or graph that is being recorded, so that the window closes between them.
class OpenScope {
 public:
  explicit OpenScope(bool recorded) : recorded_(recorded) {
    if (recorded_) detail::open_scopes.fetch_add(1, std::memory_order_relaxed);
  }
  ~OpenScope() {
    if (recorded_) detail::open_scopes.fetch_sub(1, std::memory_order_relaxed);
  }
  OpenScope(const OpenScope&) = delete;
  OpenScope& operator=(const OpenScope&) = delete;

 private:
  bool recorded_;
};

class Window {
 public:
  enum class Change : uint8_t { kNone, kOpened, kClosed };

  // The whole life, or the part that the launcher has set.
  static Window from_settings();
  // For as long as another process holds a lock on this file.
  static Window leased(const char* path);

  bool is_whole_life() const { return from_ns_ == 0 && to_ns_ == INT64_MAX && !lease_; }
  bool is_open() const { return state_ == State::kOpen || state_ == State::kClosing; }
  bool is_closed() const { return state_ == State::kClosed; }
  // 0 if it has not.
  int64_t opened_ns() const { return opened_ns_; }
  // The next moment at which `advance` is due, if that is known.
  int64_t due_ns() const;

  Change advance(int64_t now_ns);

 private:
  enum class State : uint8_t { kWaiting, kOpen, kClosing, kClosed };

  int64_t from_ns_ = 0;
  int64_t to_ns_ = INT64_MAX;
  int64_t opened_ns_ = 0;
  int64_t quiet_since_ns_ = 0;
  const char* lease_ = nullptr;
  State state_ = State::kWaiting;
};

}  // namespace opscope::record
