#include "record/core/stream.h"

#include <utility>

namespace opscope::record {

bool Stream::next_block() {
  // A child that was forked in the middle of a hook finds its streams zeroed.
  if (!pool_) return false;
  if (block_) block_->sealed.store(true, std::memory_order_release);
  block_ = pool_->claim(lane_, kind_, segment_, clock_);
  at_ = block_ ? block_->bytes.data() : nullptr;
  end_ = block_ ? at_ + Block::kCapacity : nullptr;
  if (!block_) {
    pool_->count_dropped();
    dropped_ = true;
    return false;
  }
  if (std::exchange(dropped_, false) && kind_ == capture::StreamKind::kEvents) add(capture::Gap{});
  return true;
}

}  // namespace opscope::record
