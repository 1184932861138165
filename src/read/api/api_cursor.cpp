#include "read/api/api_cursor.h"

namespace opscope::read {

using capture::api::Form;
using capture::api::Kind;

bool ApiCursor::next() {
  while (at_ != end_ || next_piece()) {
    const Entry entry = read_entry();
    if (entry == Entry::kCall) return true;
    if (entry == Entry::kName) continue;
    trace_->run.count_lost("malformed_records", 1);
    at_ = end_;
    in_block_ = false;
  }
  return false;
}

bool ApiCursor::next_piece() {
  constexpr uint8_t kBlockStart =
      static_cast<uint8_t>(Kind::kThread) << capture::api::kFormBits | static_cast<uint8_t>(Form::kOther);
  while (!pieces_.empty()) {
    const StreamPiece& piece = pieces_.front();
    pieces_ = pieces_.subspan(1);
    if (piece.bytes.empty()) continue;
    in_block_ = piece.bytes[0] == kBlockStart || (in_block_ && !piece.after_gap);
    if (!in_block_) {
      trace_->run.count_lost("unreadable_bytes", std::ssize(piece.bytes));
      continue;
    }
    at_ = piece.bytes.data();
    end_ = at_ + piece.bytes.size();
    call.time = piece.base_ticks;
    return true;
  }
  return false;
}

bool ApiCursor::read_time() {
  uint64_t ticks = 0;
  const bool ok = get(ticks);
  call.time += ticks;
  return ok;
}

bool ApiCursor::read_name(uint64_t number, size_t place) {
  if (number > 0 && number <= names_.size()) call.names[place] = names_[number - 1];
  return number <= names_.size();
}

bool ApiCursor::read_call() {
  uint64_t number = 0;
  if (!read_time()) return false;
  for (size_t place = 0; place < call.names.size(); ++place) {
    if (!get(number) || !read_name(number, place)) return false;
  }
  uint64_t count = 0;
  if (!get(count)) return false;
  for (size_t i = 0; i < count; ++i) {
    if (!get(i < call.values.size() ? call.values[i] : number)) return false;
  }
  return true;
}

ApiCursor::Entry ApiCursor::read_entry() {
  uint64_t head = 0;
  if (!get(head)) return Entry::kMalformed;
  const uint64_t operand = head >> capture::api::kFormBits;
  const auto form = static_cast<Form>(head - (operand << capture::api::kFormBits));
  call = {.time = call.time,
          .is_end = form == Form::kEndLatest || form == Form::kEnd,
          .kind = form == Form::kOther ? static_cast<Kind>(operand) : Kind::kTask,
          .names = {}};
  bool ok = true;
  if (form == Form::kBeginTask) {
    ok = read_name(operand, 0) && read_time();
  } else if (form == Form::kEndLatest) {
    call.time += operand;
  } else if (form == Form::kEnd) {
    call.values[0] = operand;
    ok = read_time() && get(call.values[1]);
  } else if (call.kind == Kind::kThread) {
    names_.clear();
    ok = get(call.values[0]) && get(call.values[1]);
  } else if (call.kind == Kind::kName) {
    uint64_t length = 0;
    if (!get(length) || length > static_cast<size_t>(end_ - at_)) return Entry::kMalformed;
    names_.push_back(trace_->strings.intern({reinterpret_cast<const char*>(at_), length}));
    at_ += length;
    return Entry::kName;
  } else {
    ok = read_call();
  }
  return ok ? Entry::kCall : Entry::kMalformed;
}

}  // namespace opscope::read
