// Decodes one thread's barrier stream, entry by entry.
#pragma once

#include <bit>

#include "capture/barriers.h"
#include "read/capture/stream/recording.h"

namespace opscope::read {

struct BarrierEntry {
  capture::Ticks arrived = 0;
  capture::Ticks left = 0;
  uint64_t code = 0;
  uint32_t experts = 0;
};

class BarrierCursor {
 public:
  BarrierCursor(std::span<const StreamPiece> pieces, bool has_codes) : pieces_(pieces), has_codes_(has_codes) {
    advance();
  }

  bool done() const { return done_; }
  const BarrierEntry& entry() const { return entry_; }
  uint64_t pool() const { return pool_; }
  uint64_t thread_index() const { return thread_index_; }
  // How many times entries have gone missing before this one.
  uint32_t gaps() const { return gaps_; }

  void advance() {
    BarrierEntry next{0, entry_.left};
    done_ = !read(next);
    entry_ = next;
  }

  // Passes over the entries of one pool that arrive by `end`, up to a gap or `most` of them, and appends them. This is
  // the loop that every op goes through.
  void take_until(capture::Ticks end, size_t most, std::vector<BarrierEntry>& taken) {
    const uint32_t gaps = gaps_;
    const uint64_t pool = pool_;
    BarrierEntry next = entry_;
    for (; most > 0 && !done_ && next.arrived <= end && gaps_ == gaps && pool_ == pool; --most) {
      BarrierEntry& kept = taken.emplace_back();
      kept.arrived = next.arrived;
      kept.left = next.left;
      kept.code = next.code;
      kept.experts = next.experts;
      done_ = !read(next);
    }
    entry_ = next;
  }

  void skip_before(capture::Ticks time) {
    // All entries of a piece end before the next piece begins.
    if (!pieces_.empty() && pieces_.front().base_ticks < time && entry_.arrived < time) {
      while (!pieces_.empty() && pieces_.front().base_ticks < time) next_piece();
      advance();
    }
    while (!done_ && entry_.arrived < time) advance();
  }

 private:
  // A varint of up to four bytes is read without a branch on its length, which differs from op to op at random.
  [[gnu::always_inline]] bool get_ticks(const uint8_t*& at, uint64_t& ticks) const {
    if (end_ - at < 4) [[unlikely]]
      return capture::get_varint(at, end_, ticks);
    const uint32_t bytes = uint32_t{at[0]} | uint32_t{at[1]} << 8 | uint32_t{at[2]} << 16 | uint32_t{at[3]} << 24;
    const uint32_t last_bytes = ~bytes & 0x80808080;
    if (last_bytes == 0) [[unlikely]]
      return capture::get_varint(at, end_, ticks);
    const uint32_t own = bytes & (last_bytes ^ (last_bytes - 1));
    ticks = (own & 0x7F) | (own >> 1 & 0x7F << 7) | (own >> 2 & 0x7F << 14) | (own >> 3 & 0x7F << 21);
    at += std::countr_zero(last_bytes) / 8 + 1;
    return true;
  }

  // `entry` holds the one before it.
  [[gnu::always_inline]] bool read(BarrierEntry& entry) {
    entry.experts = 0;
    while (true) {
      if (at_ == end_) [[unlikely]] {
        if (!next_piece()) return false;
        entry.left = entry_.left;
        continue;
      }
      const uint8_t* at = at_;
      uint64_t work = 0;
      uint64_t second = 0;
      uint64_t third = 0;
      const bool is_whole = get_ticks(at, work) && get_ticks(at, second) &&
                            ((work != 0 && !has_codes_) || capture::get_varint(at, end_, third));
      at_ = is_whole ? at : end_;
      if (!is_whole) [[unlikely]] {
        ++gaps_;
      } else if (work == 0) [[unlikely]] {
        take_control(second, third, entry);
      } else {
        entry.arrived = entry.left + work - 1;
        entry.left = entry.arrived + second;
        entry.code = third;
        return true;
      }
    }
  }

  bool next_piece() {
    if (pieces_.empty()) return false;
    const StreamPiece& piece = pieces_.front();
    pieces_ = pieces_.subspan(1);
    at_ = piece.bytes.data();
    end_ = at_ + piece.bytes.size();
    entry_.left = piece.base_ticks;
    pool_ = piece.pool;
    thread_index_ = piece.thread_index;
    gaps_ += piece.after_gap ? 1 : 0;
    return true;
  }

  void take_control(uint64_t kind, uint64_t value, BarrierEntry& entry) {
    using capture::Control;
    if (kind == static_cast<uint64_t>(Control::kPool)) pool_ = value;
    if (kind == static_cast<uint64_t>(Control::kThreadIndex)) thread_index_ = value;
    if (kind == static_cast<uint64_t>(Control::kExperts)) entry.experts = static_cast<uint32_t>(value);
  }

  std::span<const StreamPiece> pieces_;
  const uint8_t* at_ = nullptr;
  const uint8_t* end_ = nullptr;
  BarrierEntry entry_;
  uint64_t pool_ = 0;
  uint64_t thread_index_ = 0;
  uint32_t gaps_ = 0;
  bool has_codes_;
  bool done_ = false;
};

}  // namespace opscope::read
