// Each rule on a synthetic run that has its fault, and none on runs that have no fault.
#include <gmock/gmock.h>

#include "analyze/findings/findings.h"
#include "trace_builder.h"

namespace opscope::analyze {
namespace {

using testing::HasSubstr;
using Op = TraceBuilder::Op;

constexpr int64_t kMs = 1'000'000;
constexpr int kLayers = 8;

// Eight layers of one product each. Its weight is 10 MB, which the CPU's roof reads in 0.5 ms.
struct Findings : testing::Test, TraceBuilder {
  Findings() {
    trace.run.roofs = {{"CPU", "memory", 20e9}, {"CPU", "f16", 1e12}};
    trace.buffers.push_back(
        {trace.strings.intern("CPU"), 0, 80'000'000, 0, std::nullopt, model::BufferUsage::kWeights, true});
    const uint32_t x = input("x", {1000, 1, 1, 1});
    for (int layer = 0; layer < kLayers; ++layer) {
      weights.push_back(input("blk." + std::to_string(layer) + ".up.weight", {1000, 5000, 1, 1}, "f16"));
      const uint32_t product = node("MUL_MAT", "up-" + std::to_string(layer), {5000, 1, 1, 1}, {weights.back(), x});
      on_cpu.push_back(group({product}));
      on_gpu.push_back(group({product}, "CUDA0"));
    }
    attention = group({node("FLASH_ATTN_EXT", "", {8, 1, 1, 1}, {x, x, x})});
  }

  static std::vector<Op> each(std::span<const uint32_t> groups, int64_t ns) {
    std::vector<Op> ops;
    for (const uint32_t group : groups) ops.push_back({group, ns});
    return ops;
  }
  void decode(const std::function<void(int)>& token, int depth = 0) {
    for (int i = 0; i < 100; ++i) {
      batch(1, depth + i);
      token(i);
    }
  }
  void gpu_token() { split("CUDA0", each(on_gpu, kMs / 8)); }
  // The text and advice of the only finding, which must have this id. A fault need not be the largest cost.
  std::string only(const std::string& id) {
    std::vector<Finding> found = find_findings(profile());
    if (found.size() == 2 && found[1].id == "largest-cost") found.pop_back();
    EXPECT_THAT(found, testing::ElementsAre(testing::Field(&Finding::id, id)));
    return found.empty() ? "" : found[0].text + " " + found[0].advice;
  }

  std::vector<uint32_t> weights, on_cpu, on_gpu;
  uint32_t attention = 0;
};

TEST_F(Findings, AHealthyCpuGetsOnlyItsVerdict) {
  decode([&](int i) { split("CPU", each(on_cpu, i == 7 ? 9 * kMs : kMs)); });
  EXPECT_THAT(only("largest-cost"), HasSubstr("9.28 GB/s, which is 46.4% of the memory roof of 20.0 GB/s"));
}

TEST_F(Findings, AHealthyGpuGetsOnlyItsVerdict) {
  decode([&](int) {
    copy(model::Direction::kHostToDevice, "x", 4'000, kMs / 10);
    gpu_token();
  });
  EXPECT_THAT(only("largest-cost"), HasSubstr("no roof"));
}

TEST_F(Findings, BandwidthBound) {
  decode([&](int) { split("CPU", each(on_cpu, kMs * 5 / 8)); });
  EXPECT_THAT(only("bandwidth-bound"),
              testing::AllOf(HasSubstr("200 tokens/s, where bandwidth allows 249"), HasSubstr("speculation")));
}

TEST_F(Findings, BelowRoof) {
  trace.run.unused_instructions = "AVX2";
  decode([&](int) { split("CPU", each(on_cpu, 2 * kMs)); });
  EXPECT_THAT(only("below-roof"), HasSubstr("-DGGML_NATIVE=ON"));
}

TEST_F(Findings, KernelsAreNotBlamedForACacheThatMayNotBeTheirs) {
  trace.run.roofs.push_back({"CPU", "cache", 100e9, 0, 60'000'000});
  decode([&](int) { split("CPU", each(on_cpu, 3 * kMs / 2)); });
  only("largest-cost");
}

TEST_F(Findings, SlowReadingIsNotAnsweredWithALargerType) {
  for (const uint32_t weight : weights) tensor(weight).type = trace.strings.intern("q4_0");
  decode([&](int) { split("CPU", each(on_cpu, 4 * kMs)); });
  EXPECT_THAT(only("below-roof"), testing::AllOf(HasSubstr("q4_0 weights"), testing::Not(HasSubstr("Q8_0"))));
}

TEST_F(Findings, BarrierWait) {
  decode([&](int) { split("CPU", {{on_cpu[0], 9 * kMs, std::vector<model::ThreadTime>(8, {1e6, 8e6})}}, 8); });
  EXPECT_THAT(only("barrier-wait"), HasSubstr("Use -t 4."));
}

TEST_F(Findings, AFewInterruptedTokensAreNoGroundForFewerThreads) {
  decode([&](int i) {
    const int64_t ns = i % 10 == 9 ? 20 * kMs : kMs;
    split("CPU", {{on_cpu[0], ns, std::vector<model::ThreadTime>(2, {9e5, static_cast<float>(ns) - 9e5F})}}, 2);
  });
  EXPECT_THAT(find_findings(profile()), testing::Not(testing::Contains(testing::Field(&Finding::id, "barrier-wait"))));
}

TEST_F(Findings, UnevenThreads) {
  decode([&](int) { split("CPU", {{on_cpu[0], kMs, {{1e6, 0}, {1e5, 9e5}}}}, 2); });
  EXPECT_THAT(only("barrier-wait"), HasSubstr("10.0 times as long"));
}

TEST_F(Findings, ThreadsThatYieldToEachOtherHaveNoRival) {
  decode([&](int) { split("CPU", {{on_cpu[0], 9 * kMs, std::vector<model::ThreadTime>(4, {1e6, 8e6})}}, 4); });
  const int64_t wall_ns = trace.run.wall_ns;
  trace.usage = {{.others_cpu_ns = 0},
                 {.time_ns = wall_ns, .cpu_ns = 2 * wall_ns, .preemptions = 9000, .others_cpu_ns = wall_ns / 50}};
  EXPECT_THAT(only("barrier-wait"),
              testing::AllOf(HasSubstr("too small to share"), testing::Not(HasSubstr("other programs"))));
  trace.usage.back().others_cpu_ns = wall_ns;
  only("busy-cores");
}

TEST_F(Findings, TimeBetweenGraphsOnACpuGetsAVerdict) {
  decode([&](int) {
    split("CPU", each(on_cpu, kMs));
    pause(24 * kMs);
  });
  EXPECT_THAT(only("largest-cost"), HasSubstr("between graphs"));
}

TEST_F(Findings, AFirstCallIsColdUnlessItsNodeStaysSlow) {
  decode([&](int i) {
    std::vector<Op> ops = each(on_cpu, kMs);
    ops[2].duration_ns = 6 * kMs;
    if (i == 0 || i == 50) ops[5].duration_ns = 11 * kMs;
    split("CPU", ops);
  });
  EXPECT_EQ(profile().stages.at(0).cold_ns, 10 * kMs);
}

TEST_F(Findings, AdviceOnPageFaultsIsTheRunningProgramsAndVersions) {
  decode([&](int i) { split("CPU", each(on_cpu, i % 2 == 0 ? kMs : 3 * kMs)); });
  trace.usage = {{0}, {trace.run.wall_ns, 0, 0, 9'000}};
  for (const auto& [program, version, advice] :
       std::vector<std::array<std::string, 3>>{{"llama-server", "1.0.0", "with --load-mode mlock or --load-mode none."},
                                               {"llama-server", "0.12.0", "with --mlock or --no-mmap."},
                                               {"llama-bench", "0.12.0", "with -mmp 0."},
                                               {"ollama", "0.9.4", "with the option use_mmap false."},
                                               {"whisper-cli", "1.0.0", "Free some memory"}}) {
    trace.run.processes[0].command = {program};
    trace.run.versions["ggml"] = version;
    EXPECT_THAT(only("page-faults"), HasSubstr(advice));
  }
}

// Each product takes eight times as long as its roof allows, which alone would be blamed on its kernel.
struct SharedCores : Findings {
  void run_with(uint32_t threads, int64_t cpu_ms, int64_t preemptions, int64_t pause_ms = 0, int64_t product_ms = 4) {
    decode([&](int) {
      split("CPU", each(on_cpu, product_ms * kMs), threads);
      pause(pause_ms * kMs);
    });
    trace.usage = {{0}, {.time_ns = trace.run.wall_ns, .cpu_ns = cpu_ms * kMs, .preemptions = preemptions}};
  }
};

TEST_F(SharedCores, ARivalOnTheOnlyCoreIsNotTheKernelsFault) {
  run_with(1, 800, 200);
  EXPECT_THAT(only("busy-cores"), testing::AllOf(HasSubstr("got 25.0% of the CPU time"), HasSubstr("taskset")));
}

TEST_F(SharedCores, ARivalOnOneOfFourCoresLeavesThree) {
  run_with(4, 9'920, 900);
  EXPECT_THAT(only("busy-cores"), HasSubstr("try -t 3."));
}

TEST_F(SharedCores, KernelsThatAreSlowInTheirOwnTimeAreStillNamed) {
  run_with(1, 8'000, 2'000, 0, 20);
  EXPECT_THAT(find_findings(profile()), testing::UnorderedElementsAre(testing::Field(&Finding::id, "busy-cores"),
                                                                      testing::Field(&Finding::id, "below-roof")));
}

TEST_F(SharedCores, ALayerThatARivalSlowedIsNoFindingOfItsOwn) {
  run_with(1, 800, 200);
  for (model::Span& op : trace.ops) op.duration_ns /= op.group() == on_cpu[5] ? 1 : 2;
  only("busy-cores");
}

TEST_F(SharedCores, ThreadsThatSleepOfTheirOwnAccordHaveNoRival) {
  run_with(2, 3'200, 20);
  only("below-roof");
}

TEST_F(SharedCores, TimeBetweenGraphsWantsNoCore) {
  run_with(1, 3'200, 900, 100);
  only("below-roof");
}

TEST_F(Findings, AttentionAtDepth) {
  decode([&](int) { split("CPU", {{on_cpu[0], kMs}, {attention, 2 * kMs}}); }, 4000);
  EXPECT_THAT(only("attention-at-depth"), HasSubstr("66.7% of decode"));
}

TEST_F(Findings, AModelLargerThanMemory) {
  trace.run.memory_bytes = 50'000'000;
  decode([&](int) { split("CPU", each(on_cpu, 5 * kMs)); });
  trace.usage = {{0}, {trace.run.wall_ns, 0, 0, 9'000}};
  EXPECT_THAT(only("page-faults"), HasSubstr("smaller quantisation"));
}

TEST_F(Findings, SlowingDown) {
  trace.run.roofs.clear();
  decode([&](int i) { split("CPU", each(on_cpu, i < 50 ? 4 * kMs : 6 * kMs)); });
  EXPECT_THAT(only("slowing-down"), HasSubstr("50.0% more"));
}

TEST_F(Findings, SlowLayer) {
  std::vector<Op> ops = each(on_cpu, kMs);
  ops[5].duration_ns *= 2;
  decode([&](int) { split("CPU", ops); });
  EXPECT_THAT(only("slow-layer"), HasSubstr("layer 5 take 2.00 times"));
}

TEST_F(Findings, CpuFallback) {
  decode([&](int) {
    gpu_token();
    split("CPU", {{attention, kMs}});
  });
  EXPECT_THAT(only("cpu-fallback"), HasSubstr("FLASH_ATTN_EXT fell back"));
}

TEST_F(Findings, ChosenPlacementIsNoFallbackAndGetsAPrediction) {
  trace.buffers.push_back(
      {trace.strings.intern("CUDA0"), 0, 40'000'000, 0, std::nullopt, model::BufferUsage::kWeights, false});
  for (size_t layer = 0; layer < weights.size(); ++layer) tensor(weights[layer]).buffer = layer < 4 ? 0 : 1;
  trace.run.processes[0].command = {"llama-cli", "-ngl", "4"};
  trace.run.devices = {{"CUDA0", "", (256 << 20) + 25'000'000, 0}};
  decode([&](int) {
    split("CPU", each(std::span(on_cpu).first(4), kMs));
    split("CUDA0", each(std::span(on_gpu).last(4), kMs / 12));
  });
  // Two layers of 1 ms stay, beside six of a twelfth.
  EXPECT_THAT(only("partial-offload"),
              HasSubstr("2 of them would fit in the device's free memory. Use -ngl 6, and expect about 400 tokens/s"));
  // Ollama does not let its free memory be seen.
  trace.run.devices = {{"CUDA0", "", 0, 0}};
  EXPECT_THAT(only("partial-offload"), HasSubstr("they would need 38.1 MiB. If it has that much free, use -ngl 999"));
}

// Each of two GPUs has four layers.
struct TurnFindings : Findings {
  std::vector<std::string> ids_for(int64_t layer_ns) {
    trace.run.versions["ggml"] = "1.0.0";
    trace.tracks.emplace_back().on_device = true;
    for (size_t layer = 4; layer < kLayers; ++layer)
      trace.groups[on_gpu[layer]].backend = trace.strings.intern("CUDA1");
    decode([&](int) {
      const int64_t submitted_ns = trace.spans.back().start_ns;
      split("CUDA0", each(std::span(on_gpu).first(4), layer_ns)).submitted_ns = submitted_ns;
      trace.spans.back().track = 1;
      split("CUDA1", each(std::span(on_gpu).last(4), layer_ns)).submitted_ns = submitted_ns;
      trace.spans.back().track = 1;
      trace.spans.push_back({submitted_ns, 8 * layer_ns, trace.spans.back().parent, 0, 0, 0, model::SpanKind::kWait});
    });
    std::vector<std::string> ids;
    for (const Finding& found : find_findings(profile())) ids.push_back(found.id);
    return ids;
  }
};

TEST_F(TurnFindings, LongLayersWouldGainFromASplitByTensor) {
  EXPECT_THAT(ids_for(kMs), testing::Contains("devices-take-turns"));
}

TEST_F(TurnFindings, ShortLayersWouldLoseItToAllReduces) {
  EXPECT_THAT(ids_for(kMs / 10), testing::Not(testing::Contains("devices-take-turns")));
}

TEST_F(Findings, CopyBound) {
  decode([&](int) {
    copy(model::Direction::kHostToDevice, "blk.0.up.weight", 10'000'000, kMs);
    gpu_token();
  });
  EXPECT_THAT(only("copy-bound"), HasSubstr("10.0 GB/s"));
}

TEST_F(Findings, IdleGpu) {
  decode([&](int) {
    gpu_token();
    pause(kMs);
  });
  EXPECT_THAT(only("idle-gpu"), HasSubstr("mostly for the program's own work."));
}

TEST_F(Findings, CudaGraphsOff) {
  trace.run.processes[0].variables = {"GGML_CUDA_DISABLE_GRAPHS=0"};
  decode([&](int) {
    pause(kMs);
    split("CUDA0", each(on_gpu, kMs / 8)).as_device_graph = false;
  });
  EXPECT_THAT(only("cuda-graphs-off"), HasSubstr("Unset GGML_CUDA_DISABLE_GRAPHS"));
}

TEST_F(Findings, CudaGraphsRecaptured) {
  decode([&](int) {
    task(model::task::kGraphCapture, kMs);
    task(model::task::kGraphLaunch, 1);
    gpu_token();
  });
  EXPECT_THAT(only("cuda-graphs-recaptured"), HasSubstr("100 times for 100 launches"));
}

}  // namespace
}  // namespace opscope::analyze
