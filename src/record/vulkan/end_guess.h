// A split's end needs a stamp only in its last command buffer, but ggml does not say which that is. So a split is
// taken to have as many launches as the one before it, if that was of the same kind.
#pragma once

#include <cstdint>
#include <utility>

namespace opscope::record::vulkan {

class EndGuess {
 public:
  void begin_split(uint64_t kind) {
    expected_launches_ = std::exchange(kind_, kind) == kind ? launches_ : 0;
    launches_ = stamped_launches_ = 0;
  }
  void saw_launch() { ++launches_; }
  void saw_end_stamp() { stamped_launches_ = launches_; }

  bool may_be_at_end() const { return launches_ >= expected_launches_; }
  bool is_end_stamped() const { return stamped_launches_ == launches_; }

 private:
  uint64_t kind_ = 0;
  uint32_t expected_launches_ = 0;
  uint32_t launches_ = 0;
  uint32_t stamped_launches_ = 0;
};

}  // namespace opscope::record::vulkan
