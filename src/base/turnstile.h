// Lets numbered jobs, which otherwise run side by side, do one part of their work in order.
#pragma once

#include <condition_variable>
#include <mutex>

namespace opscope::base {

class Turnstile {
 public:
  // Waits until all jobs with lower numbers have passed, and does the work. False if it was closed meanwhile.
  template <class Work>
  bool pass(size_t number, Work&& work) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return is_closed_ || next_ == number; });
    if (is_closed_) return false;
    work();
    ++next_;
    changed_.notify_all();
    return true;
  }
  // For when a job has failed, and will never pass.
  void close() {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  size_t next_ = 0;
  bool is_closed_ = false;
};

}  // namespace opscope::base
