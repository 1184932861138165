#include <gmock/gmock.h>

#include "capture/chunk.h"
#include "capture/chunk_records.h"
#include "capture/event_records.h"
#include "property.h"

namespace opscope::capture {
namespace {

using Buffer = std::vector<uint8_t>;

template <class Record>
Buffer encoded(Record record) {
  Buffer bytes(kMaxRecordBytes);
  bytes.resize(static_cast<size_t>(encode_record(record, bytes.data(), bytes.data() + bytes.size()) - bytes.data()));
  return bytes;
}

TEST(Wire, VarintsAreThoseOfProtocolBuffers) {
  std::array<uint8_t, kMaxVarintBytes> bytes{};
  EXPECT_EQ(put_varint(bytes.data(), 300) - bytes.data(), 2);
  EXPECT_EQ(bytes[0], 0xAC);
  EXPECT_EQ(bytes[1], 0x02);
  EXPECT_EQ(zigzag(-2), 3);
  EXPECT_EQ(zigzag(INT64_MIN), UINT64_MAX);
}

TEST(Wire, RecordsComeBackAsTheyWent) {
  expect_for_all([](uint64_t time, int32_t status, const std::string& text) {
    Buffer bytes = encoded(CallEnd{time, status});
    const Buffer note = encoded(Note{"id", text});
    bytes.insert(bytes.end(), note.begin(), note.end());
    int seen = 0;
    RC_ASSERT(for_each_record(RecordSet<CallEnd>(), bytes,
                              [&](const CallEnd& r) { seen += r.time == time && r.status == status; }));
    RC_ASSERT(for_each_record(RecordSet<Note>(), bytes, [&](const Note& r) { seen += r.text == text; }));
    RC_ASSERT(seen == 2);
  });
}

TEST(Wire, ReadersSkipNewRecordsAndFieldsAndDefaultMissingOnes) {
  const Buffer bytes = {200, 2, 0, 9, 9, /* CallEnd, with a third field */ 20, 3, 0, 5, 2, 77, /* and with one */ 20,
                        1,   0, 6};
  std::vector<std::pair<Ticks, int32_t>> ends;
  EXPECT_TRUE(
      for_each_record(RecordSet<CallEnd>(), bytes, [&](const CallEnd& r) { ends.emplace_back(r.time, r.status); }));
  EXPECT_THAT(ends, testing::ElementsAre(std::pair(5, 1), std::pair(6, 0)));
}

TEST(Wire, ARecordThatDoesNotFitIsRefused) {
  std::array<uint8_t, 20> room{};
  Note note{"id", "a text that is longer than the room"};
  EXPECT_EQ(encode_record(note, room.data(), room.data() + room.size()), nullptr);
}

TEST(Chunks, DamageCostsOnlyTheChunkThatItHits) {
  constexpr size_t kChunks = 5;
  Buffer file;
  std::vector<size_t> owner;
  ChunkBuilder builder;
  for (size_t i = 0; i < kChunks; ++i) {
    builder.add(ProcessEnd{static_cast<int32_t>(i)});
    const Bytes chunk = builder.finish();
    file.insert(file.end(), chunk.begin(), chunk.end());
    owner.resize(file.size(), i);
  }
  for (size_t at = 0; at < file.size(); ++at) {
    Buffer damaged = file;
    damaged[at] ^= 0xFF;
    std::vector<size_t> survivors;
    ChunkScanner scanner(damaged);
    while (const auto records = scanner.next()) {
      for_each_record(RecordSet<ProcessEnd>(), *records,
                      [&](const ProcessEnd& r) { survivors.push_back(static_cast<size_t>(r.status)); });
    }
    std::vector<size_t> expected = {0, 1, 2, 3, 4};
    std::erase(expected, owner[at]);
    ASSERT_EQ(survivors, expected) << "byte " << at;
    ASSERT_GT(scanner.unreadable_bytes(), 0);
  }
}

}  // namespace
}  // namespace opscope::capture
