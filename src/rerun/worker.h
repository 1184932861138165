// A process of its own that holds one case on one build. Two builds' libraries cannot share a process, and a kernel
// that is being written may well crash.
#pragma once

#include <cstdio>
#include <cstring>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace opscope::rerun {

// Why the last library could not be opened.
std::string loaders_complaint();

// Throws on a system that has none.
void check_workers_can_run();

// For a worker's answers.
template <class Number>
std::string packed(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

template <class Number>
std::vector<Number> unpacked(const std::string& bytes) {
  std::vector<Number> numbers(bytes.size() / sizeof(Number));
  if (!numbers.empty()) std::memcpy(numbers.data(), bytes.data(), numbers.size() * sizeof(Number));
  return numbers;
}

class Worker {
 public:
  using Answer = std::function<std::string(char question)>;

  // The process runs `prepare`, and then answers questions with what that returns. Throws if it cannot be started.
  explicit Worker(const std::function<Answer()>& prepare);
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  // Throws what the process has thrown, or says how it died. Between questions the process is stopped, since ggml's
  // idle threads would go on spinning, and slow the other build down.
  std::string ask(char question);

 private:
  struct System;
  std::unique_ptr<System> system_;
};

}  // namespace opscope::rerun
