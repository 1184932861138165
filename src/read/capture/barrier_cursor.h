// Decodes one thread's barrier stream, entry by entry.
#pragma once

#include "capture/barriers.h"
#include "read/capture/recording.h"

namespace opscope::read {

struct BarrierEntry {
  capture::Ticks arrived = 0;
  capture::Ticks left = 0;
  uint64_t step = 0;
  uint32_t experts = 0;
};

class BarrierCursor {
 public:
  BarrierCursor(const RecordedStream& stream, bool has_steps) : pieces_(stream.pieces), has_steps_(has_steps) {
    advance();
  }

  bool done() const { return done_; }
  const BarrierEntry& entry() const { return entry_; }
  uint64_t pool() const { return pool_; }
  uint64_t thread_index() const { return thread_index_; }
  // How many times entries have gone missing before this one.
  uint32_t gaps() const { return gaps_; }

  void advance() {
    entry_.experts = 0;
    while (at_ < end_ || next_piece()) {
      uint64_t work = 0;
      uint64_t second = 0;
      uint64_t third = 0;
      if (!capture::get_varint(at_, end_, work) || !capture::get_varint(at_, end_, second) ||
          ((work == 0 || has_steps_) && !capture::get_varint(at_, end_, third))) {
        at_ = end_;
        ++gaps_;
      } else if (work == 0) {
        take_control(second, third);
      } else {
        entry_.arrived = entry_.left + work - 1;
        entry_.left = entry_.arrived + second;
        entry_.step = third;
        return;
      }
    }
    done_ = true;
  }

  void skip_before(capture::Ticks time) {
    while (!done_ && entry_.arrived < time) advance();
  }

 private:
  bool next_piece() {
    if (pieces_.empty()) return false;
    const StreamPiece& piece = pieces_.front();
    pieces_ = pieces_.subspan(1);
    at_ = piece.bytes.data();
    end_ = at_ + piece.bytes.size();
    entry_.left = piece.base_ticks;
    gaps_ += piece.after_gap ? 1 : 0;
    return true;
  }

  void take_control(uint64_t kind, uint64_t value) {
    using capture::Control;
    if (kind == static_cast<uint64_t>(Control::kPool)) pool_ = value;
    if (kind == static_cast<uint64_t>(Control::kThreadIndex)) thread_index_ = value;
    if (kind == static_cast<uint64_t>(Control::kExperts)) entry_.experts = static_cast<uint32_t>(value);
  }

  std::span<const StreamPiece> pieces_;
  const uint8_t* at_ = nullptr;
  const uint8_t* end_ = nullptr;
  BarrierEntry entry_;
  uint64_t pool_ = 0;
  uint64_t thread_index_ = 0;
  uint32_t gaps_ = 0;
  bool has_steps_;
  bool done_ = false;
};

}  // namespace opscope::read
