#include "tune/load/traffic.h"

#include <fmt/format.h>

#include <cmath>
#include <random>

#include "launch/supervised.h"

namespace opscope::tune {
namespace {

// If a rate leaves more requests than this unanswered, later ones are sent late. Their times still count from when they
// were due.
constexpr size_t kMostOpenRequests = 512;
// For the threads to start.
constexpr int64_t kLeadNs = 50'000'000;

}  // namespace

std::vector<int64_t> arrival_times_ns(size_t count, double rate) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed,cert-msc51-cpp): every run must get the same load
  std::vector<double> sums = {0};
  while (sums.size() < count)
    sums.push_back(sums.back() - std::log((static_cast<double>(random()) + 0.5) / (1.0 + std::mt19937::max())));
  const double ns_per_unit = count > 1 ? 1e9 / rate * static_cast<double>(count - 1) / sums.back() : 0;
  std::vector<int64_t> times_ns;
  for (size_t i = 0; i < count; ++i) times_ns.push_back(std::llround(sums[i] * ns_per_unit));
  return times_ns;
}

Traffic::Traffic(ApiClient api, std::vector<Question> questions, uint32_t clients, double rate)
    : api_(std::move(api)), questions_(std::move(questions)), answers_(questions_.size()) {
  if (rate > 0) due_ns_ = arrival_times_ns(questions_.size(), rate);
  const int64_t start_ns = launch::now_ns() + kLeadNs;
  for (int64_t& ns : due_ns_) ns += start_ns;
  const size_t threads = std::min<size_t>(questions_.size(), rate > 0 ? kMostOpenRequests : clients);
  while (threads_.size() < threads) threads_.emplace_back([this] { keep_asking(); });
}

void Traffic::stop_sending() {
  const std::lock_guard lock(mutex_);
  is_stopped_ = true;
  stop_.notify_all();
}

std::string Traffic::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

void Traffic::keep_asking() {
  for (size_t index = 0; (index = next_++) < questions_.size();) {
    const int64_t due_ns = due_ns_.empty() ? launch::now_ns() : due_ns_[index];
    std::unique_lock lock(mutex_);
    if (stop_.wait_for(lock, std::chrono::nanoseconds(due_ns - launch::now_ns()),
                       [&] { return is_stopped_ || !failure_.empty(); }))
      return;
    lock.unlock();
    const Answer& answer = answers_[index] = api_.ask(questions_[index], due_ns);
    lock.lock();
    if (answer.failure.empty()) ++answered_;
    if (failure_.empty() && !answer.failure.empty()) failure_ = fmt::format("request {} {}", index + 1, answer.failure);
  }
}

}  // namespace opscope::tune
