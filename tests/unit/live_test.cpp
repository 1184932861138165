// A capture that is followed as it grows must add up to what a report says of the whole file.
#include <gtest/gtest.h>

#include <random>

#include "analyze/live/monitor.h"
#include "base/whole_file.h"
#include "read/capture/capture_reader.h"

namespace opscope::analyze {
namespace {

constexpr int64_t kLiveSecondNs = 1'000'000'000;

struct LiveTotals {
  std::array<int64_t, 5> tokens{};
  int64_t requests = 0;
  int64_t queue_ms = 0;
  std::map<std::string, int64_t> graphs;  // by phase
  double host_ops = 0;

  void set_tokens(const TokenCounts& it) { tokens = {it.cached, it.prompt, it.generated, it.drafted, it.accepted}; }
  void add(const Request& request) {
    ++requests;
    queue_ms += request.queue_ns().value_or(0) / 1'000'000;
  }
  void add(const Profile& profile) {
    for (const Stage& stage : profile.stages) graphs[stage.phase.name()] += stage.graphs;
    for (const OpTotal& total : profile.totals) host_ops += total.on_device ? 0 : total.calls;
  }
};

capture::Bytes live_bytes_of(const std::string& file) {
  return {reinterpret_cast<const uint8_t*>(file.data()), file.size()};
}

LiveTotals read_at_once(const std::string& file) {
  const Profile profile = make_profile(read::open_bytes(live_bytes_of(file)), {}, {});
  LiveTotals totals;
  totals.add(profile);
  TokenCounts tokens;
  for (const Request& request : profile.requests.kept) {
    totals.add(request);
    tokens.add(request);
  }
  totals.set_tokens(tokens);
  return totals;
}

// Each chunk appears at the time at which it was written, in two parts, and the follower looks at random moments.
LiveTotals read_as_it_grows(const std::string& file, unsigned seed) {
  size_t size = 0;
  const auto look = [&](bool& /*is_replaced*/) { return capture::StoredBytes::of(live_bytes_of(file).first(size)); };
  Monitor monitor(read::live_capture_source({look}, std::nullopt, "test"));
  LiveTotals totals;
  int64_t clock_ns = 0;
  const auto catch_up = [&] {
    for (bool is_behind = true; is_behind;) {
      const Update update = monitor.update(clock_ns);
      is_behind = update.is_behind;
      EXPECT_GE(update.serving.tokens.generated, totals.tokens[2]);
      EXPECT_TRUE(update.lost.empty());
      totals.set_tokens(update.serving.tokens);
      for (const Request& request : update.serving.settled) totals.add(request);
      if (update.stretch && update.stretch->profile) totals.add(*update.stretch->profile);
    }
  };
  std::mt19937 random(seed);
  for (capture::ChunkScanner scanner(live_bytes_of(file)); const auto records = scanner.next();) {
    clock_ns = std::max(clock_ns, read::info_of(*records).value_or(capture::ChunkInfo()).now_ns);
    for (const size_t end : {size + random() % (scanner.offset() - size), scanner.offset()}) {
      size = end;
      if (random() % 2 == 0) catch_up();
    }
  }
  for (int seconds = 0; seconds < 90; ++seconds, clock_ns += kLiveSecondNs) catch_up();
  return totals;
}

TEST(Live, AGrowingCaptureAddsUpToItsReport) {
  for (const char* name : {"cuda-server-draft", "cuda-server-waits", "ollama-cuda", "cpu-moe", "diffusion-cut"}) {
    const std::string file = base::read_whole_file(fmt::format(OPSCOPE_FIXTURES "/{}.opscope", name), size_t{1} << 26);
    const LiveTotals whole = read_at_once(file);
    ASSERT_GT(whole.host_ops, 0) << name;
    for (unsigned seed = 1; seed <= 2; ++seed) {
      SCOPED_TRACE(fmt::format("{}, seed {}", name, seed));
      const LiveTotals live = read_as_it_grows(file, seed);
      EXPECT_EQ(live.tokens, whole.tokens);
      EXPECT_EQ(live.requests, whole.requests);
      EXPECT_LE(std::abs(live.queue_ms - whole.queue_ms), whole.requests);
      EXPECT_EQ(live.graphs, whole.graphs);
      EXPECT_EQ(live.host_ops, whole.host_ops);
    }
  }
}

}  // namespace
}  // namespace opscope::analyze
