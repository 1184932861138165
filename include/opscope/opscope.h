// opscope's API for tensor runtimes: C99, with scope guards for C++11. See docs/api.md.
//
// There is nothing to link. Under `opscope run` the recorder connects itself; otherwise every call returns at once.
// Define OPSCOPE_DISABLE to compile it all out. Any thread may make any call, but a scope ends on the thread that began
// it. Strings are copied, and any `dtype` may be null.
#ifndef OPSCOPE_OPSCOPE_H
#define OPSCOPE_OPSCOPE_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

// NOLINTBEGIN(readability-identifier-naming, modernize-use-nullptr, performance-enum-size): this is C.
#ifdef __cplusplus
extern "C" {
#endif

// What a begin returns and its end takes. 0 if the begin was not recorded.
typedef uint64_t opscope_scope;

// For a kernel whose operations are not counted.
#define OPSCOPE_UNKNOWN_OPS UINT64_MAX

typedef enum {
  OPSCOPE_HOST_TO_HOST,
  OPSCOPE_HOST_TO_DEVICE,
  OPSCOPE_DEVICE_TO_HOST,
  OPSCOPE_DEVICE_TO_DEVICE
} opscope_direction;

// ---- The link to the recorder. Nothing in this part is for callers, and all of it is fixed for good.

typedef struct {
  uint32_t kind;
  const char* texts[3];
  uint64_t values[5];
} opscope_call_;

typedef struct {
  int recording;
  opscope_scope (*begin_task)(const char* name);
  void (*end)(opscope_scope scope, uint64_t value);
  uint64_t (*call)(const opscope_call_* call);
} opscope_recorder_;

enum {
  OPSCOPE_START_ = 2,
  OPSCOPE_STOP_,
  OPSCOPE_FLUSH_,
  OPSCOPE_NOW_,
  OPSCOPE_PHASE_ = 8,
  OPSCOPE_TASK_,
  OPSCOPE_GRAPH_,
  OPSCOPE_KERNEL_,
  OPSCOPE_COPY_,
  OPSCOPE_LOOKUP_,
  OPSCOPE_COMPILE_,
  OPSCOPE_NODE_ = 24,
  OPSCOPE_LABEL_,
  OPSCOPE_EDGE_,
  OPSCOPE_FUSE_,
  OPSCOPE_NODE_FREE_,
  OPSCOPE_HEAP_ALLOC_,
  OPSCOPE_HEAP_FREE_,
  OPSCOPE_POOL_PLAN_,
  OPSCOPE_POOL_COMMIT_,
  OPSCOPE_POOL_ALLOC_,
  OPSCOPE_POOL_FREE_,
  OPSCOPE_COUNTER_,
  OPSCOPE_DEVICE_TASK_,
  OPSCOPE_DEVICE_KERNEL_,
  OPSCOPE_DEVICE_COPY_
};

#if defined(__ELF__) && defined(__GNUC__) && !defined(OPSCOPE_DISABLE)
// One for each program or library. The recorder finds it through the ELF note, and sets it.
extern const opscope_recorder_* opscope_link_;
// NOLINTNEXTLINE(misc-definitions-in-headers)
__attribute__((weak, used, visibility("hidden"))) const opscope_recorder_* opscope_link_;
__asm__(
    ".pushsection .note.opscope,\"a\",%note\n.balign 4\n.long 8, 4, 1\n.asciz \"opscope\"\n"
    ".hidden opscope_link_\n.long opscope_link_ - .\n.popsection");
#define OPSCOPE_LINK_() __atomic_load_n(&opscope_link_, __ATOMIC_ACQUIRE)
#define OPSCOPE_IS_ON_(link) \
  (__builtin_expect((link) != NULL, 0) && __atomic_load_n(&(link)->recording, __ATOMIC_RELAXED))
#elif defined(_WIN64) && !defined(OPSCOPE_DISABLE)
// On Windows the recorder finds it by its section.
#if defined(_MSC_VER)
#pragma section(".opscope", read, write)
__declspec(allocate(".opscope")) __declspec(selectany) const opscope_recorder_* volatile opscope_link_ = NULL;
#else
__attribute__((section(".opscope"), selectany)) const opscope_recorder_* volatile opscope_link_ = NULL;
#endif
#define OPSCOPE_LINK_() opscope_link_
#define OPSCOPE_IS_ON_(link) ((link) != NULL && *(const volatile int*)&(link)->recording)
#else
#define OPSCOPE_LINK_() NULL
#define OPSCOPE_IS_ON_(link) ((link) != NULL)
#endif

static inline uint64_t opscope_send_(uint32_t kind, const char* name, const char* dtype, const char* device, uint64_t a,
                                     uint64_t b, uint64_t c, uint64_t d, uint64_t e) {
  const opscope_recorder_* link = OPSCOPE_LINK_();
  if (kind < OPSCOPE_PHASE_ ? link != NULL : OPSCOPE_IS_ON_(link)) {
    const opscope_call_ call = {kind, {name, dtype, device}, {a, b, c, d, e}};
    return link->call(&call);
  }
  return 0;
}
static inline void opscope_tell_(uint32_t kind, uint64_t a, uint64_t b, uint64_t c) {
  opscope_send_(kind, NULL, NULL, NULL, a, b, c, 0, 0);
}
static inline void opscope_end_with_(opscope_scope scope, uint64_t value) {
  const opscope_recorder_* link = OPSCOPE_LINK_();
  if (scope && link) link->end(scope, value);
}

// ---- Control

// Whether calls are being recorded: a reason to build a name that costs something.
static inline int opscope_recording(void) {
  const opscope_recorder_* link = OPSCOPE_LINK_();
  return OPSCOPE_IS_ON_(link);
}
// Recording is on from the start. These act on the whole process.
static inline void opscope_stop(void) { opscope_tell_(OPSCOPE_STOP_, 0, 0, 0); }
static inline void opscope_start(void) { opscope_tell_(OPSCOPE_START_, 0, 0, 0); }
// Returns once everything so far is in the capture file, or after two seconds.
static inline void opscope_flush(void) { opscope_tell_(OPSCOPE_FLUSH_, 0, 0, 0); }

// ---- Scopes. They nest, and `opscope_end` ends any of them.

static inline void opscope_end(opscope_scope scope) { opscope_end_with_(scope, 0); }

// A stretch of the program that reports and diffs keep apart, such as "warmup" or "serve".
static inline opscope_scope opscope_phase_begin(const char* name) {
  return opscope_send_(OPSCOPE_PHASE_, name, NULL, NULL, 0, 0, 0, 0, 0);
}
// One evaluation of a graph: the unit by which runs are compared.
static inline opscope_scope opscope_graph_begin(void) {
  return opscope_send_(OPSCOPE_GRAPH_, NULL, NULL, NULL, 0, 0, 0, 0, 0);
}
// A function of the library.
static inline opscope_scope opscope_task_begin(const char* name) {
  const opscope_recorder_* link = OPSCOPE_LINK_();
  return OPSCOPE_IS_ON_(link) ? link->begin_task(name) : 0;
}
// One that handles a tensor.
static inline opscope_scope opscope_tensor_task_begin(const char* name, const char* dtype, uint64_t bytes) {
  return opscope_send_(OPSCOPE_TASK_, name, dtype, NULL, bytes, 0, 0, 0, 0);
}
// Computes `node`, which may be 0, and all that is fused into it. `bytes` are those read and written.
static inline opscope_scope opscope_kernel_begin(const char* name, const char* dtype, uint64_t node, uint64_t ops,
                                                 uint64_t bytes) {
  return opscope_send_(OPSCOPE_KERNEL_, name, dtype, NULL, node, ops + 1, bytes, 0, 0);
}
static inline opscope_scope opscope_copy_begin(const char* name, opscope_direction direction, uint64_t bytes) {
  return opscope_send_(OPSCOPE_COPY_, name, NULL, NULL, bytes, direction, 0, 0, 0);
}

// ---- JIT. A key names the code, so that two compilations with one key are the same work.

static inline opscope_scope opscope_jit_lookup_begin(const char* name, const char* dtype) {
  return opscope_send_(OPSCOPE_LOOKUP_, name, dtype, NULL, 0, 0, 0, 0, 0);
}
static inline void opscope_jit_lookup_end(opscope_scope scope, int hit) { opscope_end_with_(scope, hit ? 2 : 1); }
static inline opscope_scope opscope_jit_compile_begin(const char* key, const char* dtype) {
  return opscope_send_(OPSCOPE_COMPILE_, key, dtype, NULL, 0, 0, 0, 0, 0);
}
static inline void opscope_jit_compile_end(opscope_scope scope, uint64_t code_bytes) {
  opscope_end_with_(scope, code_bytes);
}

// ---- The graph. An id is any number but 0, such as an address.

// `bytes` is the size of its result.
static inline void opscope_node(uint64_t id, const char* op, uint32_t op_code, const char* dtype, uint64_t bytes) {
  opscope_send_(OPSCOPE_NODE_, op, dtype, NULL, id, op_code, bytes, 0, 0);
}
// Either may be null. Extents past the fourth are multiplied into it.
static inline void opscope_node_label(uint64_t id, const char* name, const uint64_t* shape, size_t rank) {
  uint64_t extents[4] = {0, 0, 0, 0};
  for (size_t i = 0; shape && i < rank; ++i) extents[i < 3 ? i : 3] = i < 4 ? shape[i] : extents[3] * shape[i];
  opscope_send_(OPSCOPE_LABEL_, name, NULL, NULL, id, extents[0], extents[1], extents[2], extents[3]);
}
// `node` reads `input`.
static inline void opscope_edge(uint64_t node, uint64_t input) { opscope_tell_(OPSCOPE_EDGE_, node, input, 0); }
// The kernel of `into` will compute `node` too.
static inline void opscope_fuse(uint64_t node, uint64_t into) { opscope_tell_(OPSCOPE_FUSE_, node, into, 0); }
// Its id may now be used again.
static inline void opscope_node_free(uint64_t id) { opscope_tell_(OPSCOPE_NODE_FREE_, id, 0, 0); }

// ---- Memory. Blocks and pools go by any number, such as an address.

static inline void opscope_heap_alloc(uint64_t block, uint64_t bytes) {
  opscope_tell_(OPSCOPE_HEAP_ALLOC_, block, bytes, 0);
}
// Call it before the block is freed, after which another thread may get its address.
static inline void opscope_heap_free(uint64_t block) { opscope_tell_(OPSCOPE_HEAP_FREE_, block, 0, 0); }
// The pool is now expected to need this much in all.
static inline void opscope_pool_plan(uint64_t pool, uint64_t bytes) {
  opscope_tell_(OPSCOPE_POOL_PLAN_, pool, bytes, 0);
}
// The pool now holds this much in all; 0 releases it and its blocks.
static inline void opscope_pool_commit(uint64_t pool, uint64_t bytes) {
  opscope_tell_(OPSCOPE_POOL_COMMIT_, pool, bytes, 0);
}
static inline void opscope_pool_alloc(uint64_t pool, uint64_t offset, uint64_t bytes) {
  opscope_tell_(OPSCOPE_POOL_ALLOC_, pool, offset, bytes);
}
static inline void opscope_pool_free(uint64_t pool, uint64_t offset) {
  opscope_tell_(OPSCOPE_POOL_FREE_, pool, offset, 0);
}

// ---- Counters

static inline void opscope_counter(const char* name, double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  opscope_send_(OPSCOPE_COUNTER_, name, NULL, NULL, bits, 0, 0, 0, 0);
}

// ---- Work that a device has finished. Times are on the clock of `opscope_now_ns`, which is CLOCK_MONOTONIC,
// or on Windows QueryPerformanceCounter.

// 0 without a recorder.
static inline uint64_t opscope_now_ns(void) { return opscope_send_(OPSCOPE_NOW_, NULL, NULL, NULL, 0, 0, 0, 0, 0); }
static inline void opscope_device_task(const char* device, uint64_t start_ns, uint64_t end_ns, const char* name) {
  opscope_send_(OPSCOPE_DEVICE_TASK_, name, NULL, device, start_ns, end_ns, 0, 0, 0);
}
static inline void opscope_device_kernel(const char* device, uint64_t start_ns, uint64_t end_ns, const char* name,
                                         const char* dtype, uint64_t node, uint64_t ops, uint64_t bytes) {
  opscope_send_(OPSCOPE_DEVICE_KERNEL_, name, dtype, device, start_ns, end_ns, node, ops + 1, bytes);
}
static inline void opscope_device_copy(const char* device, uint64_t start_ns, uint64_t end_ns, const char* name,
                                       opscope_direction direction, uint64_t bytes) {
  opscope_send_(OPSCOPE_DEVICE_COPY_, name, NULL, device, start_ns, end_ns, bytes, direction, 0);
}

#ifdef __cplusplus
}

namespace opscope {

// Ends a scope when it goes out of its own, unless `release` has taken it for an end that says more.
class Guard {
 public:
  explicit Guard(opscope_scope scope) noexcept : scope_(scope) {}
  Guard(Guard&& other) noexcept : scope_(other.release()) {}
  ~Guard() { opscope_end(scope_); }

  opscope_scope release() noexcept {
    const opscope_scope scope = scope_;
    scope_ = 0;
    return scope;
  }

 private:
  opscope_scope scope_;
};

}  // namespace opscope

// Each lasts to the end of the enclosing block, and takes the arguments of its begin.
#define OPSCOPE_PHASE(name) OPSCOPE_GUARD_(opscope_phase_begin(name), __LINE__)
#define OPSCOPE_GRAPH() OPSCOPE_GUARD_(opscope_graph_begin(), __LINE__)
#define OPSCOPE_TASK(name) OPSCOPE_GUARD_(opscope_task_begin(name), __LINE__)
#define OPSCOPE_TENSOR_TASK(...) OPSCOPE_GUARD_(opscope_tensor_task_begin(__VA_ARGS__), __LINE__)
#define OPSCOPE_KERNEL(...) OPSCOPE_GUARD_(opscope_kernel_begin(__VA_ARGS__), __LINE__)
#define OPSCOPE_COPY(...) OPSCOPE_GUARD_(opscope_copy_begin(__VA_ARGS__), __LINE__)
#define OPSCOPE_GUARD_(begin, line) OPSCOPE_NAMED_GUARD_(begin, line)
#ifdef OPSCOPE_DISABLE
#define OPSCOPE_NAMED_GUARD_(begin, line) static_cast<void>(sizeof(begin))
#else
#define OPSCOPE_NAMED_GUARD_(begin, line) const ::opscope::Guard opscope_guard_##line(begin)
#endif
#endif
// NOLINTEND(readability-identifier-naming, modernize-use-nullptr, performance-enum-size)

#endif
