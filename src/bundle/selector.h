// Which launches of a program go into a bundle.
#pragma once

#include <cstdint>
#include <string>

namespace opscope::bundle {

// `FIRST`, `FIRST..LAST` or `FIRST+COUNT`. Names may hold * and ?, and `FIRST@N` starts at its Nth launch.
class Selector {
 public:
  // Throws if it is malformed.
  explicit Selector(const std::string& text);

  // Call it for every launch, in order.
  bool takes(const std::string& kernel);
  bool has_ended() const { return ended_; }
  // Whether the end that it names is still to come.
  bool awaits_end() const { return !ended_ && (!last_.empty() || count_ != 0); }

 private:
  std::string first_;
  std::string last_;
  uint64_t start_at_ = 1;
  uint64_t count_ = 0;
  uint64_t matches_ = 0;
  uint64_t taken_ = 0;
  bool ended_ = false;
};

}  // namespace opscope::bundle
