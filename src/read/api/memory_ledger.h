// Follows one process's heap blocks and pools, into the trace's buffers and its declared totals.
#pragma once

#include <set>
#include <unordered_map>

#include "model/trace.h"

namespace opscope::read {

// Each call that returns a bool says whether it made sense.
class MemoryLedger {
 public:
  MemoryLedger(model::Trace& trace, uint32_t process) : trace_(trace), process_(process) {}

  bool allocate(int64_t now_ns, uint64_t block, int64_t bytes);
  bool release(int64_t now_ns, uint64_t block);
  // For a source that tells heap blocks apart only by their size, and counts the release of handles itself.
  void allocate_unnamed(int64_t now_ns, int64_t bytes);
  void release_unnamed(int64_t now_ns, int64_t bytes);
  void count_handle_release(int64_t bytes);

  void plan(uint64_t pool, int64_t bytes);
  void commit(int64_t now_ns, uint64_t pool, int64_t bytes);
  bool allocate_in_pool(uint64_t pool, int64_t offset, int64_t bytes);
  bool release_in_pool(uint64_t pool, int64_t offset);
  // For a source that gives only how far the pool is used.
  void bump(uint64_t pool, int64_t used_bytes);

  void finish();

 private:
  struct Pool {
    int64_t planned_bytes = 0;
    int64_t committed_bytes = 0;
    int64_t high_water_bytes = 0;
    uint32_t buffer = model::kNone;
    std::unordered_map<int64_t, int64_t> bytes_at_offset;
  };
  // A sum over all pools.
  struct Level {
    int64_t now = 0;
    int64_t most = 0;
    void set(int64_t& part, int64_t value);
  };

  uint32_t add_buffer(std::string_view name, int64_t now_ns, int64_t bytes);

  model::Trace& trace_;
  uint32_t process_;
  std::unordered_map<uint64_t, uint32_t> buffer_of_block_;
  std::set<std::pair<int64_t, uint32_t>> unnamed_buffers_;  // with their sizes first
  std::unordered_map<uint64_t, Pool> pools_;
  Level planned_;
  Level committed_;
  Level high_water_;
};

}  // namespace opscope::read
