// The recorder's lock-free buffers. These also run under ThreadSanitizer.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <thread>

#include "capture/device_records.h"
#include "drain/block_reader.h"
#include "record/core/lane.h"
#include "record/core/stream.h"
#include "record/device/stamp_ring.h"

namespace opscope::record {
namespace {

using namespace capture;

struct Pool {
  explicit Pool(size_t count) : blocks(count) {}
  Stream open(uint32_t lane, StreamKind kind) {
    Stream stream;
    stream.open(pool, lane, kind);
    return stream;
  }
  template <class... Records, class Visitor>
  void drain_records(RecordSet<Records...> wanted, Visitor visit) {
    reader.drain(0, [&](const Piece& piece, uint32_t /*segment*/) {
      EXPECT_TRUE(for_each_record(wanted, piece.bytes, [&](const auto& record) { visit(piece.lane, record); }));
    });
  }
  std::vector<Block> blocks;
  drain::BlockClaims claims{};
  std::atomic<uint64_t> dropped = 0;
  BlockPool pool{claims, blocks, 0, dropped};
  drain::BlockReader reader{claims, blocks};
};

// Runs `produce(index)` on three threads, and `consume` on this one until they are done.
void race(const auto& produce, const auto& consume) {
  std::atomic<int> running = 3;
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (uint32_t index = 0; index < 3; ++index) {
    threads.emplace_back([&, index] {
      produce(index);
      --running;
    });
  }
  while (running > 0) {
    consume();
    std::this_thread::yield();
  }
  consume();
}

TEST(BlockPool, DeliversEveryThreadsRecordsOnceAndInOrder) {
  constexpr Ticks kRecords = 200'000;
  Pool pool(64);
  std::array<Ticks, 3> next{};
  race(
      [&](uint32_t lane) {
        Stream stream = pool.open(lane, StreamKind::kEvents);
        for (Ticks i = 0; i < kRecords; ++i) {
          while (!stream.add(GraphBegin{i})) std::this_thread::yield();
        }
      },
      [&] {
        pool.drain_records(RecordSet<GraphBegin>(),
                           [&](uint32_t lane, const GraphBegin& r) { ASSERT_EQ(r.time, next[lane]++); });
      });
  EXPECT_EQ(next, (std::array{kRecords, kRecords, kRecords}));
}

// Calls `visit(lane, time)` with the end of each new barrier entry, worked out from its piece alone.
void drain_barriers(Pool& pool, const auto& visit) {
  pool.reader.drain(0, [&](const Piece& piece, uint32_t /*segment*/) {
    Ticks clock = piece.base_ticks;
    const uint8_t* end = piece.bytes.data() + piece.bytes.size();
    uint64_t work = 0;
    uint64_t wait = 0;
    for (const uint8_t* at = piece.bytes.data(); get_varint(at, end, work) && get_varint(at, end, wait);) {
      visit(piece.lane, clock += work - 1 + wait);
    }
  });
}

TEST(BlockPool, EveryPieceOfABarrierStreamKnowsItsOwnTime) {
  // Past what a block publishes of the clock, as after three months of running.
  constexpr Ticks kStart = (Ticks{1} << 48) - 50'000;
  constexpr Ticks kEntries = 50'000;  // which fit in the pool even if it is never drained
  Pool pool(64);
  std::array<Ticks, 3> seen{};
  race(
      [&](uint32_t lane) {
        Stream stream = pool.open(lane, StreamKind::kWorker);
        for (Ticks i = 0; i < kEntries; ++i) stream.add_barrier(kStart + 10 * i, kStart + 10 * i + 3);
      },
      [&] {
        drain_barriers(pool, [&](uint32_t lane, Ticks time) { ASSERT_EQ(time, kStart + 10 * seen[lane]++ + 3); });
      });
  EXPECT_EQ(seen, (std::array{kEntries, kEntries, kEntries}));
}

TEST(BlockPool, ABarrierStreamKeepsItsTimeOverALeapOfAnyLength) {
  for (unsigned bits = 40; bits < 60; ++bits) {
    Pool pool(64);
    Stream stream = pool.open(0, StreamKind::kWorker);
    const Ticks leap = Ticks{1} << bits;
    const std::vector<Ticks> times = {leap, leap + 5, 2 * leap + 9, 2 * leap + 10};
    std::vector<Ticks> seen;
    for (const Ticks time : times) {
      stream.add_barrier(time, time);
      drain_barriers(pool, [&](uint32_t /*lane*/, Ticks left) { seen.push_back(left); });
    }
    EXPECT_EQ(seen, times) << bits;
  }
}

TEST(BlockPool, WhenFullItDropsCountsAndMarksTheGap) {
  Pool pool(64);
  Stream stream = pool.open(0, StreamKind::kEvents);
  size_t kept = 0;
  while (stream.add(GraphBegin{1})) ++kept;
  EXPECT_FALSE(stream.add(GraphBegin{1}));
  EXPECT_EQ(pool.dropped, 2);

  std::string order;
  const auto drain = [&] {
    pool.drain_records(RecordSet<GraphBegin, Gap>(),
                       [&](uint32_t /*lane*/, const auto& r) { order += r.kTag == Tag::kGap ? '_' : 'x'; });
  };
  drain();
  EXPECT_TRUE(stream.add(GraphBegin{1}));
  drain();
  EXPECT_EQ(order, std::string(kept, 'x') + "_x");
}

TEST(BlockPool, ProcessesShareTheBlocksAndOneThatIsGoneGivesItsBack) {
  Pool pool(64);
  std::atomic<uint64_t> others_dropped = 0;
  BlockPool others_pool(pool.claims, pool.blocks, 1, others_dropped);
  Stream mine = pool.open(0, StreamKind::kEvents);
  ASSERT_TRUE(mine.add(GraphBegin{1}));
  while (others_pool.claim(0, StreamKind::kEvents, 0, 0)) {
  }
  Stream later = pool.open(1, StreamKind::kEvents);
  EXPECT_FALSE(later.add(GraphBegin{2}));

  pool.reader.release_all_of(1);
  EXPECT_TRUE(later.add(GraphBegin{3}));
  std::vector<Ticks> times;
  pool.drain_records(RecordSet<GraphBegin>(),
                     [&](uint32_t /*lane*/, const GraphBegin& it) { times.push_back(it.time); });
  EXPECT_EQ(times, (std::vector<Ticks>{1, 3}));
}

TEST(StampRing, HarvestsWholeEntriesOfSeveralThreadsAcrossItsEnd) {
  constexpr uint64_t kEntries = 3'000;
  std::vector<uint64_t> memory(1'000);
  device::StampRing ring(memory);
  Pool pool(64);
  Stream out = pool.open(0, StreamKind::kEvents);
  std::map<uint64_t, std::vector<int64_t>> steps;
  race(
      [&](uint32_t thread) {
        for (uint64_t ticket = 1 + thread; ticket <= kEntries; ticket += 3) {
          std::span<uint64_t> stamps;
          while ((stamps = ring.reserve(ticket, 2 + ticket % 300)).empty()) std::this_thread::yield();
          for (size_t i = stamps.size(); i-- > 0;)
            std::atomic_ref(stamps[i]).store(7 * (i + 1), std::memory_order_release);
        }
      },
      [&] {
        ring.harvest(out);
        pool.drain_records(RecordSet<DeviceStamps>(), [&](uint32_t /*lane*/, const DeviceStamps& record) {
          steps[record.ticket].insert(steps[record.ticket].end(), record.steps.begin(), record.steps.end());
        });
      });
  ASSERT_EQ(steps.size(), kEntries);
  for (const auto& [ticket, values] : steps) ASSERT_EQ(values, std::vector<int64_t>(2 + ticket % 300, 7));
}

TEST(Lane, DefinesWhatEachTokenOfEightGpusNeedsOnlyOnceASegment) {
  std::mt19937_64 random(1);
  for (int program = 0; program < 200; ++program) {
    std::array<uint64_t, 25> keys{};
    std::ranges::generate(keys, std::ref(random));
    Lane lane;
    const auto definitions_of_token = [&] {
      return std::ranges::count_if(keys, [&](uint64_t key) { return lane.needs_definition(key); });
    };
    ASSERT_EQ(definitions_of_token(), std::ssize(keys));
    ASSERT_EQ(definitions_of_token(), 0);
    ++lane.segment;
    ASSERT_EQ(definitions_of_token(), std::ssize(keys));
    ASSERT_EQ(definitions_of_token(), 0);
  }
}

TEST(StampRing, WaitsForTheDeviceButNotForAnAbandonedEntry) {
  std::vector<uint64_t> memory(8);
  device::StampRing ring(memory);
  Pool pool(64);
  Stream out = pool.open(0, StreamKind::kEvents);
  const std::span<uint64_t> never_written = ring.reserve(1, 2);
  std::ranges::fill(ring.reserve(2, 2), 5);
  ring.harvest(out);
  EXPECT_TRUE(ring.reserve(3, 2).empty());

  device::StampRing::abandon(never_written);
  ring.harvest(out);
  std::vector<uint64_t> tickets;
  pool.drain_records(RecordSet<DeviceStamps>(),
                     [&](uint32_t /*lane*/, const DeviceStamps& r) { tickets.push_back(r.ticket); });
  EXPECT_EQ(tickets, std::vector<uint64_t>{2});
}

}  // namespace
}  // namespace opscope::record
