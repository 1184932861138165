#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "analyze/naming/command_line.h"
#include "analyze/naming/names.h"
#include "analyze/tables/remainders.h"
#include "base/statistics.h"
#include "property.h"
#include "trace_builder.h"

namespace opscope::analyze {
namespace {

std::string layer_named_in(std::string_view name) { return layer_in_name(name).value_or(Layer()).name(); }

TEST(Names, LayersAreFoundInEveryNamingOfLlamaCpp) {
  EXPECT_EQ(layer_named_in("ffn_out-12"), "12");
  EXPECT_EQ(layer_named_in("Kcur-3 (reshaped) (permuted)"), "3");
  EXPECT_EQ(layer_named_in("cache_k_l7 (view)"), "7");
  EXPECT_EQ(layer_named_in("CUDA0#blk.21.ffn_up_exps.weight#0"), "21");
  EXPECT_EQ(layer_named_in("node_45"), "");
  EXPECT_EQ(layer_named_in("x-99999999999999"), "");
  EXPECT_EQ(fold_layers("blk.21.attn_q.weight"), "blk.*.attn_q.weight");
}

TEST(Names, TheLayersOfOtherNetworksKeepTheirStacksName) {
  EXPECT_EQ(layer_named_in("v.blk.3.attn_q.weight"), "v.blk.3");
  EXPECT_EQ(layer_named_in("cond_stage_model.1.encoder.layers.5.mlp.fc1.bias"), "cond_stage_model.1.encoder.layers.5");
  EXPECT_EQ(layer_named_in("unet.middle_block.1.transformer_blocks.0.attn1.to_q.weight"), "unet.middle_block.1");
  EXPECT_EQ(layer_named_in("vae.decoder.mid.attn_1.q.weight"), "vae.decoder.mid.attn_1");
  EXPECT_EQ(layer_named_in("/model/layers.3/attn/MatMul"), "3");
}

TEST(CommandLine, ExpandsLlamaBenchsRanges) {
  const std::vector<std::string> command = {"llama-bench", "-d", "0,8-16+4", "-p", "9", "--n-depth", "32-128*2"};
  EXPECT_THAT(CommandLine(command).numbers({"-d", "--n-depth"}), testing::ElementsAre(0, 8, 12, 16, 32, 64, 128));
}

TEST(Percentile, AWeightCountsLikeSoManyRepeats) {
  expect_for_all([](const std::vector<std::pair<uint16_t, uint8_t>>& samples) {
    RC_PRE(!samples.empty());
    std::vector<float> values;
    std::vector<float> weights;
    std::vector<float> repeated;
    for (const auto& [value, more] : samples) {
      values.push_back(value);
      weights.push_back(static_cast<float>(more + 1));
      repeated.insert(repeated.end(), more + 1U, value);
    }
    for (const double fraction : {0.5, 0.99})
      RC_ASSERT(base::weighted_percentile(values, weights, fraction) == base::percentile(repeated, fraction));
  });
}

TEST(Percentile, IsTheSmallestValueWithThatShareAtOrBelowIt) {
  expect_for_all([](std::vector<uint16_t> integers) {
    RC_PRE(!integers.empty());
    const int percent = *rc::gen::element(50, 99);
    std::vector<float> values(integers.begin(), integers.end());
    const double found = base::percentile(values, percent / 100.0);
    const auto at_most = std::ranges::count_if(integers, [&](uint16_t value) { return value <= found; });
    const auto below = std::ranges::count_if(integers, [&](uint16_t value) { return value < found; });
    RC_ASSERT(100 * at_most >= percent * std::ssize(integers));
    RC_ASSERT(100 * below < percent * std::ssize(integers));
  });
}

TEST(Steps, FollowWorkFromThreadToThreadAlthoughAGraphInTheMarginHasNoEnd) {
  model::Trace trace;
  trace.run.processes.emplace_back();
  trace.tracks.resize(2);
  trace.own_times = {{0, 300}};
  for (const auto& [start_ns, end_ns, track] :
       {std::tuple{0, 90, 0}, {100, 190, 1}, {200, 290, 0}, {300, 500, 1}, {400, 500, 0}}) {
    trace.spans.push_back(
        {start_ns, end_ns - start_ns, model::kNone, 0, 0, static_cast<uint16_t>(track), model::SpanKind::kGraph});
  }
  std::vector<int64_t> ends_ns;
  const Timeline timeline = TimelineBuilder().build(trace);
  for (const Step& step : timeline.steps) {
    if (step.is_own) ends_ns.push_back(step.end_ns);
  }
  EXPECT_THAT(ends_ns, testing::ElementsAre(100, 200, 300));
}

struct OneOp : TraceBuilder {
  uint32_t add = node("ADD", "sum", {4, 1, 1, 1}, {input("x", {4, 1, 1, 1})});
  uint32_t on_cpu = group({add});
  uint32_t on_gpu = group({add}, "CUDA0");
};

TEST(Profile, OpsCopiesAndRemaindersAddUpToThePhase) {
  expect_for_all([](const std::vector<std::array<uint16_t, 5>>& tokens) {
    RC_PRE(!tokens.empty());
    OneOp b;
    int64_t copy_ns = 0;
    for (const auto& [pause, cpu, copy, gpu, gap] : tokens) {
      b.pause(pause);
      b.batch(1, 5);
      b.split("CPU", {{b.on_cpu, cpu}});
      b.copy(model::Direction::kHostToDevice, "x", 16, copy);
      b.pause(gap);
      b.split("CUDA0", {{b.on_gpu, gpu}});
      copy_ns += copy;
    }
    const Profile& profile = b.profile();
    const Stage& stage = profile.stages.at(0);
    double sum_ns = stage.op_ns + static_cast<double>(copy_ns);
    for (const Remainder& remainder : remainders_of(profile, stage)) sum_ns += remainder.ns;
    RC_ASSERT(stage.total_ns == b.trace.run.wall_ns - tokens[0][0]);
    RC_ASSERT(sum_ns == static_cast<double>(stage.total_ns));
  });
}

TEST(Profile, WaitingForTheUserIsNotDecoding) {
  OneOp b;
  for (const int64_t pause_ns : {0, 1'000, 2'000'000'000}) {
    b.pause(pause_ns);
    b.batch(1, 5);
    b.split("CPU", {{b.on_cpu, 100}});
  }
  EXPECT_EQ(b.profile().stages.at(0).total_ns, 1'300);
}

TEST(Sampling, AColdSampleCountsOnlyForItself) {
  OneOp b;
  for (int token = 0; token < 100; ++token) {
    b.batch(1, token);
    if (token < 2) b.split("CUDA0", {{b.on_gpu, token == 0 ? 1'000'000 : 1'000}});
    if (token >= 2) b.untimed_split("CUDA0", 1'100);
  }
  const OpTotal& total = b.profile().totals.at(0);
  EXPECT_DOUBLE_EQ(total.calls, 100);
  EXPECT_DOUBLE_EQ(total.total_ns + total.cold_ns, 1'000'000 + 99 * 1'000);
}

TEST(Sampling, EstimatesAreHeldToWhatTheDeviceTook) {
  OneOp b;
  b.batch(1, 0);
  b.split("CUDA0", {{b.on_gpu, 1'200}});
  b.batch(1, 1);
  b.untimed_split("CUDA0", 1'000);
  EXPECT_DOUBLE_EQ(b.profile().totals.at(0).total_ns, 1'200 + 1'030);
}

TEST(Sampling, ABackendWithNoSamplesGetsARowOfItsOwn) {
  OneOp b;
  b.batch(1, 0);
  b.untimed_split("Metal", 500);
  const Profile& profile = b.profile();
  const std::vector<Remainder> remainders = remainders_of(profile, profile.stages.at(0));
  ASSERT_EQ(remainders.size(), 1);
  EXPECT_EQ(remainders[0].backend, "Metal");
  EXPECT_EQ(remainders[0].ns, 500);
}

}  // namespace
}  // namespace opscope::analyze
