// The parts of ggml's structures that the recorder reads. `Library` checks them against the loaded code before use.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace opscope::record::ggml::abi {

struct Backend;
struct Buffer;
struct Context;
struct Device;
struct Scheduler;

struct Tensor {
  int32_t type;
  Buffer* buffer;
  std::array<int64_t, 4> shape;
  std::array<size_t, 4> strides;
  int32_t op;
  std::array<int32_t, 16> parameters;
  int32_t flags;
  std::array<Tensor*, 10> sources;
  Tensor* view_source;
  size_t view_offset;
  void* data;
  std::array<char, 64> name;  // some programs build ggml with longer names

  bool has_no_elements() const { return shape[0] == 0 || shape[1] == 0 || shape[2] == 0 || shape[3] == 0; }
};

constexpr int32_t kF32 = 0;

constexpr int32_t kInputFlag = 1;
constexpr int32_t kOutputFlag = 2;
constexpr int32_t kComputeFlag = 16;

struct Graph {
  int32_t capacity;
  int32_t node_count;
  int32_t leaf_count;
  Tensor** nodes;
};

// Where newer graphs keep a number that stays the same for as long as their contents do.
constexpr size_t kGraphUidWord = 11;

struct Plan {
  size_t work_bytes;
  uint8_t* work;
  int32_t threads;
  void* pool;
  bool (*abort_callback)(void*);
  void* abort_data;
};

struct ComputeParameters {
  int32_t thread_index;
  int32_t threads;
};

// Receives a structure that is returned by value, and whose size depends on the version.
template <class Head>
struct Oversized {
  Head head;
  std::array<uint64_t, 32> rest;
};

// Backends and buffers begin with tables of functions that have grown in the middle. These give each function's word
// in the structure, or 0 where there is none, and are chosen by the word that follows the table.
struct BackendLayout {
  size_t device, free, set_async, get_async, set_2d_async, get_2d_async, copy_async, synchronize, graph_compute;
};
constexpr std::array<BackendLayout, 3> kBackendLayouts = {{
    {14, 2, 3, 4, 0, 0, 5, 6, 11},
    {15, 2, 3, 4, 0, 0, 5, 6, 11},
    {17, 2, 3, 4, 5, 6, 7, 8, 13},
}};

// Ollama appends three functions. The next one that ggml itself adds would give the same length in another order.
constexpr std::array<BackendLayout, 1> kOllamaBackendLayouts = {{{18, 2, 3, 4, 0, 0, 5, 6, 11}}};

struct BufferLayout {
  size_t type, set, get, set_2d, get_2d, copy, set_many, get_many, copy_many;
};
constexpr std::array<BufferLayout, 3> kBufferLayouts = {{
    {9, 4, 5, 0, 0, 6, 0, 0, 0},
    {11, 4, 5, 6, 7, 8, 0, 0, 0},
    {14, 4, 5, 6, 7, 8, 11, 12, 13},
}};

inline void** words_of(void* object) { return static_cast<void**>(object); }

}  // namespace opscope::record::ggml::abi
