#include "capture/columns.h"

#include <utility>

#include "capture/chunk_records.h"

namespace opscope::capture {
namespace {

constexpr size_t kRest = 0;
constexpr size_t kSteps = 1;
constexpr size_t kFirstOfLeader = 2;
constexpr size_t kVarintsOfLeaderEntry = 3;
// Its lane, kind, base and length.
constexpr size_t kPieceHeadVarints = 4;

// What becomes of a record's leading fields. This table is part of the format.
constexpr char kStays = '.';
constexpr char kTime = 't';      // moves, as the step from the previous time
constexpr char kDuration = 'd';  // moves as it is
// And 'c' is a counter, which moves as the step from the previous counter.

std::string_view leading_fields(uint8_t tag) {
  switch (Tag{tag}) {
    case Tag::kCallBegin:
    case Tag::kCallEnd:
    case Tag::kGraphBegin:
    case Tag::kGraphEnd:
    case Tag::kSplitBegin:
    case Tag::kSplitEnd:
    case Tag::kOutputRead:
    case Tag::kTokenShown:
    case Tag::kGraphBatch: return "t";
    case Tag::kTask:
    case Tag::kCopy:
    case Tag::kWait: return "td";
    case Tag::kBatchSequence: return ".c";
    case Tag::kDeviceSplit: return "...t";
    default: return "";
  }
}

// After a failure, both of these do nothing more.
struct Sink {
  uint8_t* at = nullptr;
  uint8_t* end = nullptr;

  void put(Bytes bytes) {
    at = at && std::cmp_less_equal(bytes.size(), end - at) ? std::ranges::copy(bytes, at).out : nullptr;
  }
  void put(uint64_t value) {
    if (at && std::cmp_greater_equal(end - at, kMaxVarintBytes)) [[likely]] {
      at = put_varint(at, value);
      return;
    }
    std::array<uint8_t, kMaxVarintBytes> bytes{};
    put({bytes.data(), put_varint(bytes.data(), value)});
  }
};

struct Source {
  Bytes rest;
  bool is_sound = true;

  Bytes take(uint64_t size) {
    is_sound = is_sound && size <= rest.size();
    return is_sound ? std::exchange(rest, rest.subspan(size)).first(size) : Bytes();
  }
  // One that is longer than it need be could not be written back as it was.
  uint64_t take_varint() {
    const uint8_t* at = rest.data();
    uint64_t value = 0;
    is_sound = is_sound && get_varint(at, at + rest.size(), value);
    const Bytes own = take(static_cast<size_t>(at - rest.data()));
    is_sound = is_sound && (own.size() == 1 || (own.back() != 0 && (own.size() < kMaxVarintBytes || own.back() == 1)));
    return value;
  }
};

// The values that the steps count from.
class Predictions {
 public:
  uint64_t step_to(char field, uint64_t value) {
    return field == kDuration ? value : zigzag(static_cast<int64_t>(value - std::exchange(latest_of(field), value)));
  }
  uint64_t value_after(char field, uint64_t step) {
    return field == kDuration ? step : latest_of(field) += static_cast<uint64_t>(unzigzag(step));
  }

 private:
  uint64_t& latest_of(char field) { return field == kTime ? time_ : counter_; }

  uint64_t time_ = 0;
  uint64_t counter_ = 0;
};

// Copies the numbers before a piece's bytes, and returns its kind.
uint64_t copy_piece_head(Source& from, Sink& to) {
  std::array<uint64_t, kPieceHeadVarints> head{};
  for (uint64_t& value : head) to.put(value = from.take_varint());
  return head[1];
}

bool is_kind(uint64_t number, StreamKind kind) { return number == static_cast<uint64_t>(kind); }

bool split_events(Bytes events, std::array<Sink, kColumns>& columns, Predictions& predictions) {
  for (RawRecord record; record.take_from(events);) {
    columns[kRest].put(record.tag);
    Source body{record.body()};
    for (const char field : leading_fields(record.tag)) {
      const uint64_t value = body.take_varint();
      field == kStays ? columns[kRest].put(value) : columns[kSteps].put(predictions.step_to(field, value));
    }
    if (!body.is_sound) return false;
    columns[kRest].put(body.rest.size());
    columns[kRest].put(body.rest);
  }
  return events.empty();
}

void join_event(std::array<Source, kColumns>& columns, Predictions& predictions, Sink& out) {
  uint8_t* const header = out.at;
  const auto tag = static_cast<uint8_t>(columns[kRest].take_varint());
  out.put(std::array<uint8_t, kRecordHeaderBytes>{tag});
  for (const char field : leading_fields(tag)) {
    out.put(field == kStays ? columns[kRest].take_varint()
                            : predictions.value_after(field, columns[kSteps].take_varint()));
  }
  out.put(columns[kRest].take(columns[kRest].take_varint()));
  if (!out.at) return;
  const auto size = static_cast<size_t>(out.at - header) - kRecordHeaderBytes;
  header[1] = static_cast<uint8_t>(size);
  header[2] = static_cast<uint8_t>(size >> 8);
}

bool split_record(const RawRecord& record, std::array<Sink, kColumns>& columns, Predictions& predictions) {
  columns[kRest].put(record.whole.first(kRecordHeaderBytes));
  Source body{record.body()};
  if (Tag{record.tag} == Tag::kPiece) {
    const uint64_t kind = copy_piece_head(body, columns[kRest]);
    if (is_kind(kind, StreamKind::kEvents)) return body.is_sound && split_events(body.rest, columns, predictions);
    for (size_t i = 0; is_kind(kind, StreamKind::kLeader) && body.is_sound && !body.rest.empty(); ++i)
      columns[kFirstOfLeader + i % kVarintsOfLeaderEntry].put(body.take_varint());
  }
  columns[kRest].put(body.rest);
  return body.is_sound;
}

bool join_record(std::array<Source, kColumns>& columns, Predictions& predictions, Sink& all) {
  const Bytes header = columns[kRest].take(kRecordHeaderBytes);
  all.put(header);
  const size_t size = header.empty() ? 0 : header[1] | static_cast<size_t>(header[2]) << 8;
  if (header.empty() || !all.at || std::cmp_greater(size, all.end - all.at)) return false;
  Sink body{all.at, all.at + size};
  all.at = body.end;
  if (Tag{header[0]} == Tag::kPiece) {
    const uint64_t kind = copy_piece_head(columns[kRest], body);
    while (is_kind(kind, StreamKind::kEvents) && body.at && body.at != body.end) join_event(columns, predictions, body);
    for (size_t i = 0; is_kind(kind, StreamKind::kLeader) && body.at && body.at != body.end; ++i)
      body.put(columns[kFirstOfLeader + i % kVarintsOfLeaderEntry].take_varint());
  }
  if (body.at) body.put(columns[kRest].take(static_cast<size_t>(body.end - body.at)));
  return body.at != nullptr;
}

}  // namespace

Bytes split_into_columns(Bytes records, std::span<uint8_t> scratch) {
  const size_t room = scratch.size() / (kColumns + 1);
  const auto start_of = [&](size_t column) { return scratch.data() + (column + 1) * room; };
  Sink all{scratch.data(), start_of(0)};
  all.put(records.size());
  std::array<Sink, kColumns> columns{};
  for (size_t column = 0; column < kColumns; ++column) columns[column] = {start_of(column), start_of(column + 1)};
  Predictions predictions;
  for (RawRecord record; record.take_from(records);) {
    if (!split_record(record, columns, predictions)) return {};
  }
  if (!records.empty() || std::ranges::count(columns, nullptr, &Sink::at) > 0) return {};
  for (size_t column = 0; column < kColumns; ++column)
    all.put(static_cast<size_t>(columns[column].at - start_of(column)));
  for (size_t column = 0; column < kColumns; ++column) all.put({start_of(column), columns[column].at});
  return all.at ? Bytes(scratch.data(), all.at) : Bytes();
}

bool join_columns(Bytes packed, size_t most_bytes, std::vector<uint8_t>& records) {
  Source all{packed};
  const uint64_t size = all.take_varint();
  std::array<uint64_t, kColumns> sizes{};
  for (uint64_t& own : sizes) own = all.take_varint();
  std::array<Source, kColumns> columns{};
  for (size_t column = 0; column < kColumns; ++column) columns[column].rest = all.take(sizes[column]);
  if (!all.is_sound || size > most_bytes) return false;
  records.resize(size);
  Predictions predictions;
  for (Sink out{records.data(), records.data() + size}; out.at != out.end;) {
    if (!join_record(columns, predictions, out)) return false;
  }
  return std::ranges::all_of(columns, [](const Source& column) { return column.is_sound && column.rest.empty(); });
}

}  // namespace opscope::capture
