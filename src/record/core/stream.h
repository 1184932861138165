// One thread's append-only sequence of bytes, kept in blocks of the pool.
#pragma once

#include "capture/barriers.h"
#include "capture/event_records.h"
#include "record/core/block_pool.h"

namespace opscope::record {

class Stream {
 public:
  void open(BlockPool& pool, uint32_t lane, capture::StreamKind kind) {
    *this = {};
    pool_ = &pool;
    lane_ = lane;
    kind_ = kind;
  }

  // What follows belongs to another segment, and so starts another block.
  void move_to_segment(uint32_t segment) {
    segment_ = segment;
    end_ = at_;
  }

  // Returns false if the record was dropped.
  template <class Record>
  bool add(Record record) {
    uint8_t* end = capture::encode_record(record, at_, end_);
    if (!end && next_block()) end = capture::encode_record(record, at_, end_);
    if (end) commit(end);
    return end != nullptr;
  }

  void add_barrier(Ticks arrived, Ticks left) {
    if (has_room()) commit(put_barrier(arrived, left));
  }
  void add_barrier(Ticks arrived, Ticks left, uint64_t step) {
    if (has_room()) commit(capture::put_varint(put_barrier(arrived, left), step));
  }
  void add_control(capture::Control kind, uint64_t value) {
    if (has_room()) commit(capture::put_control(at_, kind, value));
  }

  // For a stream with an encoding of its own: write at `position`, advance `clock`, and `commit` the end.
  size_t room() const { return static_cast<size_t>(end_ - at_); }
  uint8_t* position() const { return at_; }
  Ticks& clock() { return clock_; }
  uint32_t lane() const { return lane_; }
  uint32_t segment() const { return segment_; }
  void commit(uint8_t* end) {
    at_ = end;
    block_->publish(end, clock_);
  }
  // Returns false, and counts a dropped record, if none is free.
  bool next_block();

 private:
  bool has_room() { return room() >= capture::kMaxBarrierEntryBytes || next_block(); }
  uint8_t* put_barrier(Ticks arrived, Ticks left) {
    const Ticks before = clock_;
    uint8_t* end = capture::put_barrier(at_, clock_, arrived, left);
    // The block cannot publish so long a leap, so the next entry starts one that knows the whole clock.
    if (clock_ - before >= Block::kLongestLeapTicks) end_ = end;
    return end;
  }

  uint8_t* at_ = nullptr;
  uint8_t* end_ = nullptr;
  Block* block_ = nullptr;
  Ticks clock_ = 0;
  BlockPool* pool_ = nullptr;
  uint32_t lane_ = 0;
  uint32_t segment_ = 0;
  capture::StreamKind kind_ = capture::StreamKind::kEvents;
  bool dropped_ = false;
};

}  // namespace opscope::record
