// lengthen IN OUT TIMES: a synthetic capture in which one recorded process does its work TIMES over.
//
// A billion ops take a quarter of an hour to record. This makes as long a run of one process in a minute. The program
// loads its model and makes its contexts once; all else is repeated with the clocks moved on.
#include <algorithm>
#include <cstdio>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "capture/chunk.h"
#include "capture/chunk_records.h"
#include "capture/device_records.h"
#include "capture/event_records.h"
#include "capture/graph_records.h"
#include "capture/serving_records.h"

namespace opscope::capture {
namespace {

using Buffer = std::vector<uint8_t>;

// How much later each repeat is than the one before.
struct Period {
  Ticks ticks = 0;
  int64_t ns = 0;
  uint32_t segments = 0;
  uint32_t chunks = 0;
  Usage usage;
};

class Repeat {
 public:
  Repeat(const Period& period, uint32_t number, bool is_last)
      : period_(period), number_(number), is_last_(is_last), ticks_(period.ticks * number), ns_(period.ns * number) {}

  void add_chunk(Bytes records, ChunkBuilder& chunk) {
    for_each_record(RecordSet<ChunkInfo, Property, Usage, Piece, ProcessEnd, RunEnd>(), records,
                    [&](const auto& record) { add(record, chunk); });
  }

 private:
  // A multiple of kTicketModulus, and more than a short run uses.
  static constexpr uint64_t kTicketsPerRepeat = uint64_t{1} << 24;

  void add(ChunkInfo info, ChunkBuilder& chunk) const {
    info.now_ns += ns_;
    if (info.process_key != kLauncherKey) {
      info.segment += period_.segments * number_;
      info.sequence += period_.chunks * number_;
      info.now_ticks += ticks_;
    }
    chunk.add(info);
  }
  void add(Usage usage, ChunkBuilder& chunk) const {
    for (const auto total : {&Usage::cpu_us, &Usage::minor_faults, &Usage::major_faults, &Usage::preemptions})
      usage.*total += period_.usage.*total * number_;
    chunk.add(usage);
  }
  void add(ProcessEnd end, ChunkBuilder& chunk) const {
    if (is_last_) chunk.add(end);
  }
  void add(Piece piece, ChunkBuilder& chunk) {
    piece.base_ticks += ticks_;
    if (piece.kind != StreamKind::kEvents) return void(chunk.add(piece));
    // Later times take more bytes, and a record's size is limited.
    Buffer events;
    Bytes rest = piece.bytes;
    for (RawRecord record; record.take_from(rest);) {
      add_event(record, is_setting_up_[piece.lane], events);
      if (events.size() < kMaxRecordBytes / 2 && !rest.empty()) continue;
      chunk.add(Piece{piece.lane, piece.kind, piece.base_ticks, events});
      events.clear();
    }
  }
  static void add(const auto& record, ChunkBuilder& chunk) { chunk.add(record); }

  void add_event(const RawRecord& raw, bool& is_setting_up, Buffer& events) {
    const Tag tag{raw.tag};
    if (tag == Tag::kCallBegin) is_setting_up = raw.as<CallBegin>().kind <= CallKind::kCreateContext;
    const bool is_set_up =
        tag == Tag::kBufferAlloc ||
        (is_setting_up && (tag == Tag::kCallBegin || tag == Tag::kCallEnd || tag == Tag::kCopy || tag == Tag::kWait));
    const bool is_clean_up =
        tag == Tag::kBufferFree || (tag == Tag::kMark && raw.as<Mark>().kind == MarkKind::kFreeContext);
    if (tag == Tag::kCallEnd) is_setting_up = false;
    has_computed_ = has_computed_ || tag == Tag::kGraphBegin;
    // A program may try a context out and free it before it makes its own.
    if ((is_set_up && number_ > 0) || (is_clean_up && (has_computed_ ? !is_last_ : number_ > 0))) return;

    const size_t start = events.size();
    for_each_record(RecordSet<CallBegin, CallEnd, ContextInfo, Mark, Task, GraphBegin, GraphEnd, SplitBegin, SplitEnd,
                              Copy, Wait, BufferAlloc, BufferFree, GraphDefinition, DeviceSplit, LaunchTimes,
                              DeviceStamps, SequenceMark, OutputRead, TokenShown, Exchange, GraphBatch>(),
                    raw.whole, [&](auto record) {
                      move_on(record);
                      events.resize(start + raw.whole.size() + 4 * kMaxVarintBytes);
                      events.resize(static_cast<size_t>(
                          encode_record(record, &events[start], events.data() + events.size()) - events.data()));
                    });
    if (events.size() == start) events.insert(events.end(), raw.whole.begin(), raw.whole.end());
  }

  template <class Record>
  void move_on(Record& record) const {
    if constexpr (requires { record.time; }) record.time += ticks_;
    if constexpr (requires { record.start; }) record.start += ticks_;
    if constexpr (requires { record.arrived; }) record.arrived += ticks_;
    if constexpr (requires { record.submitted; }) record.submitted += ticks_;
    if constexpr (requires { record.ticket; }) record.ticket += record.ticket == 0 ? 0 : kTicketsPerRepeat * number_;
    if constexpr (requires { record.created; }) record.created = record.created && number_ == 0;
    if constexpr (requires { record.first; }) record.steps.items[0] += record.first == 0 ? ns_ : 0;
  }

  const Period& period_;
  uint32_t number_;
  bool is_last_;
  Ticks ticks_;
  int64_t ns_;
  bool has_computed_ = false;
  std::map<uint32_t, bool> is_setting_up_;  // by lane
};

int lengthen(const char* from, const char* to, uint32_t times) {
  std::ifstream input(from, std::ios::binary);
  const Buffer file(std::istreambuf_iterator<char>(input), {});
  std::vector<Buffer> before;
  std::vector<Buffer> repeated;
  std::vector<Buffer> after;
  Period period;
  ChunkScanner scanner(file);
  while (const std::optional<Bytes> records = scanner.next()) {
    for_each_record(RecordSet<ChunkInfo>(), *records, [&](const ChunkInfo& info) {
      (info.process_key != kLauncherKey ? repeated
       : repeated.empty()               ? before
                                        : after)
          .emplace_back(records->begin(), records->end());
      if (info.process_key != kLauncherKey)
        period = {info.now_ticks, info.now_ns - info.origin_ns, info.segment + 1, info.sequence + 1, period.usage};
    });
    for_each_record(RecordSet<Usage>(), *records, [&](const Usage& usage) { period.usage = usage; });
  }
  if (repeated.size() != period.chunks || repeated.empty() || times == 0) {
    std::fprintf(stderr, "%s must be a whole capture of one process, and TIMES at least 1\n", from);
    return 2;
  }

  std::ofstream output(to, std::ios::binary);
  ChunkBuilder chunk;
  const auto write = [&](const std::vector<Buffer>& chunks, uint32_t number) {
    Repeat repeat(period, number, number + 1 == times);
    for (const Buffer& records : chunks) {
      repeat.add_chunk(records, chunk);
      const Bytes framed = chunk.finish();
      output.write(reinterpret_cast<const char*>(framed.data()), std::ssize(framed));
    }
  };
  write(before, 0);
  for (uint32_t number = 0; number < times; ++number) write(repeated, number);
  write(after, times - 1);
  return output.flush() ? 0 : 1;
}

}  // namespace
}  // namespace opscope::capture

int main(int argc, char** argv) {
  if (argc == 4)
    return opscope::capture::lengthen(argv[1], argv[2], static_cast<uint32_t>(std::strtoul(argv[3], nullptr, 10)));
  std::fputs("usage: lengthen IN OUT TIMES\n", stderr);
  return 2;
}
