// Tells the outermost of nested hook calls from the inner ones.
#pragma once

namespace opscope::record {

// An exception of the host's passes through the recorder's frames without running destructors. So the marker holds a
// stack address, not a count: a call that is no deeper than the marked one shows that the marked one is gone.
class Outermost {
 public:
  __attribute__((always_inline)) explicit Outermost(const void*& marker)
      : marker_(marker), mine_(!marker || __builtin_frame_address(0) >= marker) {
    if (mine_) marker_ = __builtin_frame_address(0);
  }
  ~Outermost() {
    if (mine_) marker_ = nullptr;
  }
  Outermost(const Outermost&) = delete;
  Outermost& operator=(const Outermost&) = delete;

  explicit operator bool() const { return mine_; }

 private:
  const void*& marker_;
  bool mine_;
};

}  // namespace opscope::record
