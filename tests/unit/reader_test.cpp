#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <random>

#include "analyze/report.h"
#include "capture/chunk.h"
#include "read/capture/device/device_clock.h"
#include "read/capture/events/fusion.h"
#include "read/capture/stream/recording.h"
#include "read/reader.h"
#include "trace_builder.h"
#include "write/writers.h"

namespace opscope::read {
namespace {

using Groups = std::vector<std::vector<uint32_t>>;
using Buffer = std::vector<uint8_t>;

// Adds a norm and the multiplication by its weight; returns the latter.
uint32_t add_norm(TraceBuilder& b, uint32_t source, uint32_t weight, int64_t rows) {
  return b.node("MUL", "", {8, rows, 1, 1}, {b.node("RMS_NORM", "", {8, rows, 1, 1}, {source}), weight});
}

TEST(Fusion, TwoFusedPairsInARowStayTwo) {
  TraceBuilder b;
  const uint32_t weight = b.input("w", {8, 1, 1, 1});
  add_norm(b, add_norm(b, b.input("x", {8, 3, 1, 1}), weight, 3), weight, 3);
  EXPECT_EQ(divide_among_ops(b.trace.graphs[0], 2, 6, 2), (Groups{{2, 3}, {4, 5}}));
}

TEST(Fusion, NodesWithNoRowsAreNotMistakenForFusion) {
  TraceBuilder b;
  const uint32_t weight = b.input("w", {8, 1, 1, 1});
  const uint32_t full = add_norm(b, b.input("x", {8, 3, 1, 1}), weight, 3);
  add_norm(b, b.node("GET_ROWS", "", {8, 0, 1, 1}, {full}), weight, 0);
  EXPECT_EQ(divide_among_ops(b.trace.graphs[0], 2, 7, 3), (Groups{{2, 3}, {}, {}}));
}

TEST(DeviceClock, FollowsADriftingClockToWithinMicroseconds) {
  std::mt19937 random(1);
  std::exponential_distribution<double> delay_ns(1.0 / 10'000);
  const auto on_device = [](int64_t host_ns) { return 1'700'000'000'000'000'000 + host_ns + host_ns / 20'000; };
  const auto latency = [&] { return 3'000 + static_cast<int64_t>(delay_ns(random)); };
  DeviceClock clock;
  for (int64_t host_ns = 0; host_ns < 20'000'000'000; host_ns += 2'000'000) {
    clock.saw_submitted(on_device(host_ns + latency()), host_ns);
    clock.saw_finished(on_device(host_ns + 1'000'000), host_ns + 1'000'000 + latency());
  }
  clock.solve();
  for (int64_t host_ns = 0; host_ns < 20'000'000'000; host_ns += 77'000'000) {
    ASSERT_LT(std::abs(on_device(host_ns) + clock.offset_ns(on_device(host_ns)) - host_ns), 3'000);
  }
}

TEST(DeviceClock, FollowsTheDriftFromEndsAloneAfterTheOnlyStampedStart) {
  const auto on_device = [](int64_t host_ns) { return 1'700'000'000'000'000'000 + host_ns + host_ns / 20'000; };
  DeviceClock clock;
  clock.saw_submitted(on_device(5'000), 0);
  for (int64_t host_ns = 0; host_ns < 20'000'000'000; host_ns += 10'000'000) {
    clock.saw_finished(on_device(host_ns + 1'000'000), host_ns + 1'005'000, true);
  }
  clock.solve();
  // By then the clocks have drifted a millisecond apart.
  constexpr int64_t kLateNs = 19'900'000'000;
  EXPECT_NEAR(on_device(kLateNs) + clock.offset_ns(on_device(kLateNs)), kLateNs, 3'000);
}

// Frames the records again, with checksums that hold.
Buffer reframe(const std::vector<Buffer>& chunks) {
  using namespace capture;
  Buffer file;
  ChunkBuilder builder;
  for (const Buffer& records : chunks) {
    for_each_record(RecordSet<ChunkInfo, Piece, Property, Usage, ProcessEnd, RunEnd>(), records,
                    [&](const auto& r) { builder.add(r); });
    const Bytes framed = builder.finish();
    file.insert(file.end(), framed.begin(), framed.end());
  }
  return file;
}

std::vector<Buffer> chunks_of(const std::filesystem::path& path) {
  std::ifstream stream(path, std::ios::binary);
  const Buffer file(std::istreambuf_iterator<char>(stream), {});
  std::vector<Buffer> chunks;
  capture::ChunkScanner scanner(file);
  while (auto records = scanner.next()) chunks.emplace_back(records->begin(), records->end());
  return chunks;
}

// Mainly for the sanitizers: records that are wrong, under a checksum that is right.
void survive_lies(long first_round) {
  const char* wanted = std::getenv("OPSCOPE_MUTATIONS");
  const long rounds = wanted ? std::strtol(wanted, nullptr, 10) : 12;
  analyze::ReportOptions options;
  for (const analyze::Section& section : analyze::sections()) options.sections.emplace(section.name);
  size_t reports = 0;
  for (const auto& fixture : std::filesystem::directory_iterator(OPSCOPE_FIXTURES)) {
    if (fixture.path().extension() != ".opscope") continue;
    std::mt19937 random(static_cast<unsigned>(1 + first_round));
    const std::vector<Buffer> sound = chunks_of(fixture.path());
    for (long round = first_round; round < rounds; round += 2) {
      std::vector<Buffer> chunks = sound;
      for (Buffer& chunk : chunks) {
        for (size_t hits = random() % (2 + chunk.size() / 4'000); hits > 0; --hits)
          chunk[random() % chunk.size()] = static_cast<uint8_t>(random());
      }
      const Buffer file = reframe(chunks);
      const analyze::FilteredRun run{"",
                                     open_bytes(file, round % 2 == 0 ? ReadOptions() : ReadOptions{.piece_bytes = 1})};
      options.by = std::array{"op", "layer", "kernel", "thread", "shape", "phase"}[static_cast<size_t>(round % 6)];
      const table::Report report = analyze::make_report(run.sum_up(analyze::wanted_for(options)), options);
      for (const write::Format& format : write::kFormats) reports += format.write(report, {}).empty() ? 0 : 1;
    }
  }
  EXPECT_GT(reports, 0);
}

// They are two tests so that two shards can run them at once.
TEST(CaptureReader, SurvivesRecordsThatLie) { survive_lies(0); }
TEST(CaptureReader, SurvivesRecordsThatLieInTheSmallestPieces) { survive_lies(1); }

}  // namespace
}  // namespace opscope::read
