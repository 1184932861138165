// The recorder's sampling and attribution, which know no vendor.
#include <gtest/gtest.h>

#include "record/cuda/abi.h"
#include "record/device/node_cursor.h"
#include "record/device/stamp_pacer.h"
#include "record/vulkan/end_guess.h"

#if __has_include(<cupti.h>)
#include <cupti.h>
#endif

namespace opscope::record::device {
namespace {

using ggml::abi::Tensor;

TEST(StampPacer, SparesOnlySplitsThatTheHostWaitsFor) {
  constexpr int64_t kTokenNs = 1'000'000;
  const auto count_stamps = [](int64_t wait_after_ns, int64_t splits_a_wait) {
    StampPacer pacer;
    int stamps = 0;
    for (int64_t split = 0; split < 1100; ++split) {
      stamps += pacer.stamps_end(split * kTokenNs, false) && split >= 100 ? 1 : 0;
      if (split % splits_a_wait == 0)
        pacer.saw_wait(split * kTokenNs + wait_after_ns, split * kTokenNs + wait_after_ns);
    }
    return stamps;
  };
  EXPECT_EQ(count_stamps(10'000, 1), 20);
  EXPECT_EQ(count_stamps(900'000, 1), 1000);
  EXPECT_EQ(count_stamps(10'000, 2), 1000);
}

TEST(EndGuess, StampsOnlyTheLastCommandBufferAndKnowsWhenItMissed) {
  vulkan::EndGuess guess;
  const auto stamps_and_end = [&](uint64_t kind, int buffers) {
    int stamps = 0;
    guess.begin_split(kind);
    for (int buffer = 0; buffer < buffers; ++buffer) {
      guess.saw_launch();
      guess.saw_launch();
      if (!guess.may_be_at_end()) continue;
      guess.saw_end_stamp();
      ++stamps;
    }
    return std::pair(stamps, guess.is_end_stamped());
  };
  EXPECT_EQ(stamps_and_end(7, 5), std::pair(5, true));
  EXPECT_EQ(stamps_and_end(7, 5), std::pair(1, true));
  EXPECT_EQ(stamps_and_end(7, 6), std::pair(2, true));
  EXPECT_EQ(stamps_and_end(7, 4), std::pair(0, false));
  EXPECT_EQ(stamps_and_end(7, 4), std::pair(1, true));
  EXPECT_EQ(stamps_and_end(8, 2), std::pair(2, true));
}

TEST(NodeCursor, IgnoresScansLookAheadAndSources) {
  std::array<Tensor, 6> tensors{};
  std::array<Tensor*, 5> nodes{};
  for (size_t i = 0; i < nodes.size(); ++i) nodes[i] = &tensors[i];
  const ggml::abi::Graph graph{5, 5, 0, nodes.data()};
  // Node 0 is a view, 1 and 2 are fused, and tensor 5 is a weight.
  NodeCursor cursor(graph, [&](const Tensor& node) { return &node != nodes[0]; });
  for (const Tensor* scanned : nodes) EXPECT_FALSE(cursor.saw_node(scanned));
  for (const size_t asked : {0, 1, 2, 3}) EXPECT_FALSE(cursor.saw_node(nodes[asked]));
  cursor.saw_launch();
  EXPECT_FALSE(cursor.saw_node(&tensors[5]));
  EXPECT_FALSE(cursor.saw_node(nodes[1]));
  EXPECT_EQ(cursor.node(), 1);
  EXPECT_TRUE(cursor.saw_node(nodes[3]));
  EXPECT_FALSE(cursor.saw_node(nodes[4]));
  EXPECT_EQ(cursor.node(), 3);
}

TEST(CudaAbi, MatchesTheToolkitsHeaders) {
#if __has_include(<cupti.h>)
  namespace abi = cuda::abi;
  using Real = CUpti_ActivityKernel9;
  EXPECT_EQ(offsetof(abi::KernelActivity, registers), offsetof(Real, registersPerThread));
  EXPECT_EQ(offsetof(abi::KernelActivity, start_ns), offsetof(Real, start));
  EXPECT_EQ(offsetof(abi::KernelActivity, device), offsetof(Real, deviceId));
  EXPECT_EQ(offsetof(abi::KernelActivity, grid), offsetof(Real, gridX));
  EXPECT_EQ(offsetof(abi::KernelActivity, dynamic_shared_bytes), offsetof(Real, dynamicSharedMemory));
  EXPECT_EQ(offsetof(abi::KernelActivity, correlation), offsetof(Real, correlationId));
  EXPECT_EQ(offsetof(abi::KernelActivity, name), offsetof(Real, name));
  EXPECT_EQ(offsetof(abi::LaunchConfig, stream), offsetof(CUlaunchConfig, hStream));
  EXPECT_EQ(sizeof(abi::KernelNode), sizeof(CUDA_KERNEL_NODE_PARAMS_v1));
  EXPECT_EQ(abi::kConcurrentKernelActivity, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  EXPECT_EQ(abi::kMultipleSubscribers, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
#if CUDA_VERSION >= 12030
  EXPECT_EQ(sizeof(abi::Edge), sizeof(CUgraphEdgeData));
  EXPECT_EQ(offsetof(abi::Edge, type), offsetof(CUgraphEdgeData, type));
  EXPECT_EQ(offsetof(abi::Edge, from_port), offsetof(CUgraphEdgeData, from_port));
  EXPECT_EQ(abi::kProgrammaticEdge.from_port, CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC);
  EXPECT_EQ(abi::kProgrammaticEdge.type, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);
  EXPECT_EQ(sizeof(abi::AttributeValue), sizeof(CUlaunchAttributeValue));
  EXPECT_EQ(abi::kPriorityAttribute, CU_LAUNCH_ATTRIBUTE_PRIORITY);
  EXPECT_EQ(abi::kUseNodePriorities, CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
#endif
  EXPECT_EQ(abi::kForcedFlush, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  EXPECT_EQ(abi::kRegistersAttribute, CU_FUNC_ATTRIBUTE_NUM_REGS);
  EXPECT_EQ(abi::kSharedBytesAttribute, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  EXPECT_EQ(abi::kMultiprocessorsAttribute, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  EXPECT_EQ(abi::kThreadsPerMultiprocessorAttribute, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  EXPECT_EQ(abi::kRegistersPerMultiprocessorAttribute, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR);
  EXPECT_EQ(abi::kComputeCapabilityMajorAttribute, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_EQ(abi::kRegisterPortableAndMapped, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
#else
  GTEST_SKIP() << "the CUDA toolkit's headers are not installed";
#endif
}

}  // namespace
}  // namespace opscope::record::device
