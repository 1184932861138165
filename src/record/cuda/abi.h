// The few structures of CUDA's driver and of CUPTI that the recorder touches. They are declared here so that every
// build has CUDA support, with or without a toolkit; a test holds them against the real headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace opscope::record::cuda::abi {

using Result = int;
constexpr Result kSuccess = 0;

constexpr int kSharedBytesAttribute = 1;
constexpr int kRegistersAttribute = 4;
constexpr int kMultiprocessorsAttribute = 16;
constexpr int kThreadsPerMultiprocessorAttribute = 39;
constexpr int kComputeCapabilityMajorAttribute = 75;
constexpr int kRegistersPerMultiprocessorAttribute = 82;
constexpr unsigned kRegisterPortableAndMapped = 0x01 | 0x02;

// The blocks of a grid, or the threads of a block.
constexpr uint64_t volume_of(const std::array<uint32_t, 3>& extents) {
  return uint64_t{extents[0]} * extents[1] * extents[2];
}

// The head of CUlaunchConfig.
struct LaunchConfig {
  std::array<uint32_t, 3> grid;
  std::array<uint32_t, 3> block;
  uint32_t shared_bytes;
  void* stream;
};

// CUDA_KERNEL_NODE_PARAMS_v1.
struct KernelNode {
  void* function;
  std::array<uint32_t, 3> grid;
  std::array<uint32_t, 3> block;
  uint32_t shared_bytes;
  void** arguments;
  void** extra;
};

constexpr int kPriorityAttribute = 8;
constexpr uint64_t kUseNodePriorities = 8;

// CUlaunchAttributeValue.
struct alignas(8) AttributeValue {
  std::array<int32_t, 16> words;
};

// CUgraphEdgeData. Over an edge of any type but 0, a kernel starts before the one that it follows has ended.
struct Edge {
  uint8_t from_port;
  uint8_t to_port;
  uint8_t type;
  std::array<uint8_t, 5> reserved;
};

// The next kernel may start once this one's threads have allowed that or have ended, before its writes are flushed.
constexpr Edge kProgrammaticEdge = {.from_port = 1, .to_port = 0, .type = 1, .reserved = {}};

constexpr int kConcurrentKernelActivity = 10;
constexpr Result kMultipleSubscribers = 39;
constexpr uint32_t kForcedFlush = 1;

// The head of CUpti_ActivityKernel4 and of every later version.
struct KernelActivity {
  int32_t kind;
  std::array<uint8_t, 2> cache_configuration;
  uint16_t registers;
  std::array<int32_t, 2> partitioned_cache;
  uint64_t start_ns;
  uint64_t end_ns;
  uint64_t completed_ns;
  uint32_t device;
  uint32_t context;
  uint32_t stream;
  std::array<uint32_t, 3> grid;
  std::array<uint32_t, 3> block;
  uint32_t static_shared_bytes;
  uint32_t dynamic_shared_bytes;
  std::array<uint32_t, 2> local_memory;
  uint32_t correlation;
  int64_t grid_id;
  const char* name;
  std::array<uint64_t, 4> unread;
  uint64_t graph_node;  // the graph's number in the upper half, and the node's in the lower
};

}  // namespace opscope::record::cuda::abi
