// Sends requests from threads of their own, while the caller keeps an eye on the server.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "tune/load/api_client.h"

namespace opscope::tune {

// When each of `count` requests is due, from the first on. The gaps are random, as those between independent users are,
// but are the same in every run, and their mean is exactly that of the rate.
std::vector<int64_t> arrival_times_ns(size_t count, double rate);

class Traffic {
 public:
  // With a rate, each request is sent when it is due. Otherwise each of the clients sends one after another.
  Traffic(ApiClient api, std::vector<Question> questions, uint32_t clients, double rate);
  // Waits for the requests that are under way, so stop a server that may hang first.
  ~Traffic() { stop_sending(); }
  Traffic(const Traffic&) = delete;
  Traffic& operator=(const Traffic&) = delete;

  void stop_sending();
  size_t size() const { return questions_.size(); }
  size_t answered() const { return answered_; }
  // Of the first request that failed; empty if none has.
  std::string failure() const;
  // Once all are answered.
  const std::vector<Answer>& answers() const { return answers_; }

 private:
  void keep_asking();

  ApiClient api_;
  std::vector<Question> questions_;
  std::vector<int64_t> due_ns_;  // empty without a rate
  std::vector<Answer> answers_;
  std::atomic<size_t> next_ = 0;
  std::atomic<size_t> answered_ = 0;
  mutable std::mutex mutex_;
  std::condition_variable stop_;
  bool is_stopped_ = false;
  std::string failure_;
  std::vector<std::jthread> threads_;
};

}  // namespace opscope::tune
