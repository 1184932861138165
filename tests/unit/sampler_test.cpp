// The budget for detail, and the choice of slow graphs.
#include "record/ggml/sampler.h"

#include <gtest/gtest.h>

#include <memory>
#include <random>

#include "record/ggml/outliers.h"

namespace opscope::record::ggml {
namespace {

using Choice = Sampler::Choice;

constexpr int64_t kMillisecondNs = 1'000'000;

// Of one kind, with a graph every millisecond.
int count_samples(Sampler& sampler, int first_graph, int graphs, SampleCost cost) {
  int samples = 0;
  for (int graph = first_graph; graph < first_graph + graphs; ++graph) {
    if (sampler.choose(1, static_cast<uint64_t>(graph), graph * kMillisecondNs) == Choice::kSkip) continue;
    ++samples;
    sampler.count_sample();
    sampler.charge(cost);
  }
  return samples;
}

TEST(Sampler, SpendsItsTimeAndNoMore) {
  Sampler sampler({.time_share = 0.001});
  // 0.1% of 10 s is 10 ms, which pays for 200 samples of 50 us.
  EXPECT_NEAR(count_samples(sampler, 0, 10'000, {.ns = 50'000}), 200, 5);
}

TEST(Sampler, SpendsItsBytesAndNoMore) {
  Sampler sampler({.bytes_per_second = 5'000, .most_saved_bytes = 20'000});
  // Two first samples, 20 from the savings, and 5 in each of 100 s.
  EXPECT_NEAR(count_samples(sampler, 0, 100'000, {.bytes = 1'000}), 522, 1);
  // A pause of an hour saves up no more than the limit.
  EXPECT_NEAR(count_samples(sampler, 3'700'000, 1'000, {.bytes = 1'000}), 25, 1);
}

TEST(Sampler, FirstSamplesAreTakenWhateverTheDebtAndAddNone) {
  Sampler sampler({.first_samples = 256});
  EXPECT_EQ(count_samples(sampler, 0, 256, {1e12, 1e12}), 256);
  EXPECT_EQ(count_samples(sampler, 256, 100, {1e12, 1e12}), 1);
  EXPECT_EQ(sampler.choose(2, 400, 400 * kMillisecondNs), Choice::kFirst);
}

TEST(Sampler, AllSplitsOfAGraphAreSampledTogether) {
  Sampler sampler({.first_samples = 0});
  EXPECT_EQ(sampler.choose(1, 1, 0), Choice::kAffordable);
  sampler.charge({.ns = 1e6});
  EXPECT_EQ(sampler.choose(2, 1, 100), Choice::kAffordable);
  EXPECT_EQ(sampler.choose(1, 2, 200), Choice::kSkip);
}

TEST(Sampler, ARareKindIsSampledEvenIfACommonOneSpendsTheBytes) {
  Sampler sampler({.first_samples = 0});
  count_samples(sampler, 0, 1, {.bytes = 1e12});
  EXPECT_EQ(sampler.choose(2, 1, Sampler::kOverdueNs), Choice::kAffordable);
  sampler.count_sample();
  EXPECT_EQ(sampler.choose(2, 2, Sampler::kOverdueNs + kMillisecondNs), Choice::kSkip);
}

TEST(Sampler, TellsASpreadSampleFromOneInARow) {
  Sampler sampler({.first_samples = 1, .time_share = 0.001});
  count_samples(sampler, 0, 2, {.ns = 1'500});
  EXPECT_FALSE(sampler.follows_skipped_graph());
  EXPECT_EQ(count_samples(sampler, 2, 2, {}), 1);
  EXPECT_TRUE(sampler.follows_skipped_graph());
}

TEST(Sampler, FirstSamplesEndEvenIfKindsDoNot) {
  const auto sampler = std::make_unique<Sampler>();
  int first_samples = 0;
  for (uint64_t graph = 1; graph <= 100'000; ++graph)
    first_samples += sampler->choose(mix(graph, 0), graph, 0) == Choice::kFirst ? 1 : 0;
  EXPECT_EQ(first_samples, 4096);
}

TEST(Outliers, NoiseStaysWithinItsBytesAndAStallIsStillKept) {
  constexpr double kGraphBytes = 1'000;
  constexpr int kGraphs = 200'000;
  std::mt19937 random(1);
  std::lognormal_distribution<double> noise(0, 0.3);
  Outliers outliers;
  int kept = 0;
  for (int graph = 1; graph <= kGraphs; ++graph) {
    const bool is_stall = graph % 10'000 == 0;
    const double duration_ns = kMillisecondNs * (is_stall ? 10 : noise(random));
    const bool keeps = outliers.keeps(1, graph * kMillisecondNs, duration_ns, kGraphBytes);
    EXPECT_TRUE(keeps || !is_stall);
    kept += keeps ? 1 : 0;
  }
  // A tenth of the graphs are 1.5 times as slow as usual. 200 s pay for 400 of them, and the raised bar for a few more.
  EXPECT_GT(kept, 400);
  EXPECT_LT(kept, 450);
}

TEST(Outliers, OnlyALongGraphIsKeptAtItsUsualSpeed) {
  Outliers outliers;
  for (int graph = 0; graph < 10; ++graph) {
    EXPECT_FALSE(outliers.keeps(1, 0, 50 * kMillisecondNs, 1'000));
    EXPECT_TRUE(outliers.keeps(2, 0, 100 * kMillisecondNs, 1'000));
  }
}

}  // namespace
}  // namespace opscope::record::ggml
