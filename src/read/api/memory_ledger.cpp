#include "read/api/memory_ledger.h"

#include <utility>

#include "read/api/amounts.h"

namespace opscope::read {
namespace {

void count(model::Amount& amount, int64_t bytes) {
  ++amount.count;
  add_amount(amount.bytes, bytes);
}

}  // namespace

void MemoryLedger::Level::set(int64_t& part, int64_t value) {
  add_amount(now, value - std::exchange(part, value));
  most = std::max(most, now);
}

uint32_t MemoryLedger::add_buffer(std::string_view name, int64_t now_ns, int64_t bytes) {
  // Others add up buffers' sizes, which must not overflow.
  constexpr int64_t kMaxBufferBytes = int64_t{1} << 40;
  trace_.buffers.push_back({trace_.strings.intern(name), process_, std::min(bytes, kMaxBufferBytes), now_ns,
                            std::nullopt, model::BufferUsage::kOther, true});
  return static_cast<uint32_t>(trace_.buffers.size() - 1);
}

bool MemoryLedger::allocate(int64_t now_ns, uint64_t block, int64_t bytes) {
  count(trace_.memory_traffic.heap_allocations, bytes);
  const uint32_t buffer = add_buffer(model::kHeapBuffer, now_ns, bytes);
  const auto [entry, is_new] = buffer_of_block_.try_emplace(block, buffer);
  // The address could be handed out again only because the block before it was freed.
  if (!is_new) trace_.buffers[std::exchange(entry->second, buffer)].freed_ns = now_ns;
  return is_new;
}

bool MemoryLedger::release(int64_t now_ns, uint64_t block) {
  const auto entry = buffer_of_block_.extract(block);
  if (!entry) return false;
  model::Buffer& buffer = trace_.buffers[entry.mapped()];
  buffer.freed_ns = now_ns;
  count(trace_.memory_traffic.heap_releases, buffer.bytes);
  count_handle_release(buffer.bytes);
  return true;
}

void MemoryLedger::allocate_unnamed(int64_t now_ns, int64_t bytes) {
  count(trace_.memory_traffic.heap_allocations, bytes);
  unnamed_buffers_.emplace(bytes, add_buffer(model::kHeapBuffer, now_ns, bytes));
}

void MemoryLedger::release_unnamed(int64_t now_ns, int64_t bytes) {
  count(trace_.memory_traffic.heap_releases, bytes);
  const auto oldest = unnamed_buffers_.lower_bound({bytes, 0});
  if (oldest == unnamed_buffers_.end() || oldest->first != bytes) return;
  trace_.buffers[oldest->second].freed_ns = now_ns;
  unnamed_buffers_.erase(oldest);
}

void MemoryLedger::count_handle_release(int64_t bytes) { count(trace_.memory_traffic.handle_releases, bytes); }

void MemoryLedger::plan(uint64_t pool, int64_t bytes) { planned_.set(pools_[pool].planned_bytes, bytes); }

void MemoryLedger::commit(int64_t now_ns, uint64_t id, int64_t bytes) {
  Pool& pool = pools_[id];
  if (bytes != 0 && bytes == pool.committed_bytes) return;
  committed_.set(pool.committed_bytes, bytes);
  if (pool.buffer != model::kNone) trace_.buffers[pool.buffer].freed_ns = now_ns;
  if (bytes != 0) {
    high_water_.set(pool.high_water_bytes, std::min(pool.high_water_bytes, bytes));
    pool.buffer = add_buffer(model::kPoolBuffer, now_ns, bytes);
    return;
  }
  planned_.set(pool.planned_bytes, 0);
  high_water_.set(pool.high_water_bytes, 0);
  pools_.erase(id);
}

void MemoryLedger::bump(uint64_t id, int64_t used_bytes) {
  Pool& pool = pools_[id];
  ++trace_.memory_traffic.pool_allocations;
  high_water_.set(pool.high_water_bytes, std::max(pool.high_water_bytes, used_bytes));
}

bool MemoryLedger::allocate_in_pool(uint64_t pool, int64_t offset, int64_t bytes) {
  bump(pool, std::min(offset + bytes, kMaxAmount));
  return pools_[pool].bytes_at_offset.insert_or_assign(offset, bytes).second;
}

bool MemoryLedger::release_in_pool(uint64_t pool, int64_t offset) {
  const auto entry = pools_[pool].bytes_at_offset.extract(offset);
  if (entry) count_handle_release(entry.mapped());
  return !entry.empty();
}

void MemoryLedger::finish() {
  model::MemoryTraffic& memory = trace_.memory_traffic;
  add_amount(memory.pool_planned_bytes, planned_.most);
  add_amount(memory.pool_committed_bytes, committed_.most);
  add_amount(memory.pool_high_water_bytes, high_water_.most);
}

}  // namespace opscope::read
