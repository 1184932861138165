#include <gmock/gmock.h>

#include <random>

#include "analyze/diff/matching.h"
#include "analyze/profile/roofs.h"
#include "base/statistics.h"
#include "property.h"
#include "trace_builder.h"

namespace opscope::analyze {
namespace {

Cost cost(TraceBuilder& b, std::vector<uint32_t> nodes, double experts = 0) {
  const uint32_t group = b.group(std::move(nodes));
  return cost_of(b.trace, b.trace.groups[group], {experts}).value();
}

TEST(Cost, AMatrixProductCountsOneMultiplyAndAddForEachTriple) {
  expect_for_all([] {
    const auto extent = rc::gen::inRange<int64_t>(1, 6);
    const int64_t k = 32 * *extent, m = *extent, n = *extent;
    TraceBuilder b;
    const Cost product = cost(b, {b.node("MUL_MAT", "", {m, n, 1, 1},
                                         {b.input("a.weight", {k, m, 1, 1}, "q4_0"), b.input("x", {k, n, 1, 1})})});
    double operations = 0;
    for (int64_t triple = 0; triple < k * m * n; ++triple) operations += 2;
    const int64_t blocks = k / 32 * m;
    RC_ASSERT(product.flops == operations);
    RC_ASSERT(product.weight_bytes == static_cast<double>(blocks * 18));
    RC_ASSERT(product.bytes() == product.weight_bytes + static_cast<double>(4 * (k * n + m * n)));
  });
}

TEST(Cost, IdleExpertsAndUntouchedRowsAreNotRead) {
  TraceBuilder b;
  const uint32_t experts = b.input("up_exps.weight", {32, 10, 8, 1}, "q4_0");
  const uint32_t product =
      b.node("MUL_MAT_ID", "", {10, 2, 3, 1}, {experts, b.input("x", {32, 1, 3, 1}), b.input("ids", {2, 3, 1, 1})});
  EXPECT_EQ(cost(b, {product}, 4).weight_bytes, 4 * 180);
  EXPECT_EQ(cost(b, {product}).weight_bytes, 6 * 180);
  EXPECT_EQ(cost(b, {product}).flops, 2 * 32 * 10 * 2 * 3);

  const uint32_t rows = b.node("GET_ROWS", "", {32, 3, 1, 1},
                               {b.input("embd.weight", {32, 999, 1, 1}, "q4_0"), b.input("ids", {3, 1, 1, 1})});
  EXPECT_EQ(cost(b, {rows}).weight_bytes, 3 * 18);
  const uint32_t cache = b.input("cache_k_l0", {32, 999, 1, 1}, "f16");
  const uint32_t stored = b.node("SET_ROWS", "", {32, 999, 1, 1}, {rows, b.input("ids", {3, 1, 1, 1}), cache});
  b.tensor(stored).block_bytes = 2;
  EXPECT_EQ(cost(b, {stored}).bytes(), 32 * 3 * 4 + 3 * 4 + 32 * 3 * 2);
}

TEST(Cost, GroupedAttentionReadsKAndVOnce) {
  TraceBuilder b;
  const Cost attention = cost(b, {b.node("FLASH_ATTN_EXT", "", {64, 8, 1, 1},
                                         {b.input("q", {64, 1, 8, 1}), b.input("k", {64, 100, 2, 1}, "f16"),
                                          b.input("v", {64, 100, 2, 1}, "f16")})});
  EXPECT_EQ(attention.bytes_read, 64 * 8 * 4 + 2 * 64 * 100 * 2 * 2);
  EXPECT_EQ(attention.flops, 8 * 2 * (2 * 64 * 100));
}

// Four slots of one token each, with 32 heads of 64 on a cache of 512 positions.
struct AttentionCost : testing::Test, TraceBuilder {
  Cost with(const Occupancy& used = {}) { return cost_of(trace, trace.groups[group({attention})], used).value(); }

  uint32_t keys = input("cache_k_l0", {64, 512, 1, 1}, "f16");
  uint32_t values = input("cache_v_l0", {64, 512, 1, 1}, "f16");
  uint32_t attention = node("FLASH_ATTN_EXT", "", {64, 32, 1, 4}, {input("q", {64, 1, 32, 4}), keys, values});
  static constexpr double kFlopsPerKey = 4 * 32 * 2 * (64 + 64);
  static constexpr double kQueryBytes = 64 * 32 * 4 * 4;
  static constexpr double kRowBytes = 64 * 2;
};

TEST_F(AttentionCost, CountsLiveKeysAndNotPadding) {
  EXPECT_EQ(with().flops, 512 * kFlopsPerKey);
  EXPECT_EQ(with({0, {10, 40}}).flops, 10 * kFlopsPerKey);
  EXPECT_EQ(with({0, {10, 40}}).bytes_read, kQueryBytes + 2 * 40 * kRowBytes);
  // As under a sliding window.
  EXPECT_EQ(with({0, {9000, 36000}}).flops, 512 * kFlopsPerKey);
}

TEST_F(AttentionCost, EachSlotReadsOnlyItsListedRows) {
  const uint32_t rows = input("kv_rows", {128, 4, 1, 1});
  tensor(attention).sources[5] = rows;
  EXPECT_EQ(with().flops, 128 * kFlopsPerKey);
}

TEST_F(AttentionCost, SparseAttentionHasItsBound) {
  tensor(attention).parameters[4] = 16;
  EXPECT_EQ(with().flops, 16 * kFlopsPerKey);
  EXPECT_EQ(with().bytes_read, kQueryBytes + 2 * 4 * 16 * kRowBytes);
}

TEST_F(AttentionCost, ValuesThatAreTheKeysAreReadOnce) {
  tensor(values).view_source = keys;
  EXPECT_EQ(with().bytes_read, kQueryBytes + 512 * kRowBytes);
  // As in a fused projection, where they lie side by side.
  tensor(values).view_offset = 128;
  EXPECT_EQ(with().bytes_read, kQueryBytes + 2 * 512 * kRowBytes);
}

TEST(Cost, AHadamardProductIsAFastTransform) {
  TraceBuilder b;
  const uint32_t product =
      b.node("MUL_MAT", "", {128, 512, 1, 1}, {b.input("rot", {128, 128, 1, 1}), b.input("x", {128, 512, 1, 1})});
  b.tensor(product).parameters[1] = 1;
  EXPECT_EQ(cost(b, {product}).flops, 7 * 128 * 512);
  EXPECT_EQ(cost(b, {product}).bytes(), 2 * 4 * 128 * 512);
}

TEST(Cost, AFusedGroupLeavesItsIntermediatesOut) {
  TraceBuilder b;
  const uint32_t norm = b.node("RMS_NORM", "", {100, 1, 1, 1}, {b.input("x", {100, 1, 1, 1})});
  const uint32_t scaled =
      b.node("MUL", "", {100, 1, 1, 1}, {b.node("VIEW", "", {100, 1, 1, 1}, {norm}), b.input("w", {100, 1, 1, 1})});
  EXPECT_EQ(cost(b, {norm, scaled}).bytes(), 3 * 400);
  EXPECT_EQ(cost(b, {norm}).bytes() + cost(b, {scaled}).bytes(), 5 * 400);
}

TEST(Roofs, GoByThreadsAndByWhatFitsInACache) {
  model::Run run;
  run.roofs = {
      {"CPU", "memory", 10, 1}, {"CPU", "memory", 20, 4}, {"CPU", "cache", 80, 4, 100}, {"GPU", "memory", 999}};
  EXPECT_EQ(Roofs(run, "CPU", false, 1).rate("memory"), 10);
  const Roofs roofs(run, "CPU", false, 3);
  EXPECT_EQ(roofs.bandwidth_for(50), 80);
  EXPECT_EQ(roofs.bandwidth_for(200), 200 / (100.0 / 80 + 100.0 / 20));
  EXPECT_EQ(Roofs(run, "CUDA0", true, 0).rate("memory"), std::nullopt);
}

TEST(Statistics, StudentsTMatchesThePrintedTable) {
  for (const auto& [n, t] : std::map<double, double>{{1, 12.706}, {4, 2.776}, {8, 2.306}, {30, 2.042}})
    EXPECT_NEAR(base::student_t(n), t, 0.002);
}

TEST(Statistics, NineteenIntervalsInTwentyHoldTheTruth) {
  std::mt19937 random(1);
  std::normal_distribution<double> noise;
  int covered = 0;
  for (int trial = 0; trial < 4'000; ++trial) {
    std::vector<double> a(5);
    std::vector<double> b(7);
    for (double& value : a) value = 100 + noise(random);
    for (double& value : b) value = 103 + 3 * noise(random);
    const base::Interval interval = base::difference(base::estimate_mean(a), base::estimate_mean(b));
    covered += interval.low < 3 && interval.high > 3 ? 1 : 0;
  }
  EXPECT_NEAR(covered / 4'000.0, 0.95, 0.012);
}

TEST(Matching, WhatOnlyOneSideFusesSharesARow) {
  const Role norm{"RMS_NORM", ""}, mul{"MUL", ""}, rope{"ROPE", ""}, store{"SET_ROWS", ""};
  const auto names = match_labels({{norm}, {mul}, {rope}, {rope, store}}, {{norm, mul}, {rope}, {rope, store}});
  EXPECT_EQ(names.at({norm}), "RMS_NORM+MUL");
  EXPECT_EQ(names.at({mul}), "RMS_NORM+MUL");
  EXPECT_EQ(names.at({rope}), "ROPE");
  EXPECT_EQ(names.at({rope, store}), "ROPE+SET_ROWS");
}

}  // namespace
}  // namespace opscope::analyze
