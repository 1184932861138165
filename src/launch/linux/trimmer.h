// Keeps only the newest part of a capture that is still being written.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace opscope::launch {

// So that the file is not copied over and over for little gain.
constexpr double kShareWorthCopying = 0.25;

// Drops whole segments that ended more than `keep_ns` before the newest record, if they make up at least this share of
// the file. The file is replaced in one step, and stays as it was if that cannot be done.
void trim_capture(const std::string& path, int64_t keep_ns, double least_share);

// Short enough that not much more than `keep_ns` is kept.
int64_t segment_ms_for(int64_t keep_ns);
int64_t trim_period_ms_for(int64_t keep_ns);

// Trims from time to time, and a last time when it is destroyed.
class Trimmer {
 public:
  Trimmer(std::string path, int64_t keep_ns);
  ~Trimmer();
  Trimmer(const Trimmer&) = delete;
  Trimmer& operator=(const Trimmer&) = delete;

 private:
  std::string path_;
  int64_t keep_ns_;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace opscope::launch
