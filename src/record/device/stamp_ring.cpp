#include "record/device/stamp_ring.h"

#include <algorithm>
#include <utility>

#include "capture/device_records.h"

namespace opscope::record::device {
namespace {

constexpr uint64_t kAbandoned = 1;

uint64_t load(uint64_t& word) { return std::atomic_ref(word).load(std::memory_order_acquire); }
void store(uint64_t& word, uint64_t value) { std::atomic_ref(word).store(value, std::memory_order_release); }

}  // namespace

void write_stamps(Stream& events, uint64_t ticket, std::span<uint64_t> stamps) {
  capture::DeviceStamps record{ticket, 0, {}};
  uint64_t previous = 0;
  for (size_t i = 0; i < stamps.size(); ++i) {
    const uint64_t value = load(stamps[i]);
    record.steps.push(static_cast<int64_t>(value - std::exchange(previous, value)));
    if (!record.steps.full() && i + 1 < stamps.size()) continue;
    events.add(record);
    record.first = static_cast<uint32_t>(i + 1);
    record.steps.size = 0;
  }
}

void StampRing::start_entry(size_t at, uint64_t ticket, size_t count) {
  words_[at + 1] = ticket;
  store(words_[at], count + 1);
}

std::span<uint64_t> StampRing::reserve(uint64_t ticket, size_t count) {
  const size_t size = entry_words(count);
  uint64_t head = head_.load(std::memory_order_relaxed);
  size_t padding = 0;
  do {
    // An entry does not wrap, so the end of the memory may have to be passed over.
    const size_t until_end = words_.size() - head % words_.size();
    padding = until_end < size ? until_end : 0;
    if (head + padding + size > tail_.load(std::memory_order_acquire) + words_.size()) return {};
  } while (!head_.compare_exchange_weak(head, head + padding + size, std::memory_order_relaxed));
  if (padding > 0) start_entry(head % words_.size(), 0, padding - kHeaderWords);
  const size_t at = (head + padding) % words_.size();
  start_entry(at, ticket, count);
  return words_.subspan(at + kHeaderWords, count);
}

void StampRing::abandon(std::span<uint64_t> stamps) {
  for (uint64_t& stamp : stamps) store(stamp, kAbandoned);
}

void StampRing::harvest(Stream& events) {
  if (is_being_harvested_.exchange(true, std::memory_order_acquire)) return;
  harvest_alone(events);
  is_being_harvested_.store(false, std::memory_order_release);
}

void StampRing::harvest_alone(Stream& events) {
  for (uint64_t tail = tail_.load(std::memory_order_relaxed);;) {
    const std::span<uint64_t> rest = words_.subspan(tail % words_.size());
    const uint64_t header = load(rest[0]);
    if (header == 0) return;
    const uint64_t ticket = rest[1];
    const std::span<uint64_t> stamps = rest.subspan(kHeaderWords, header - 1);
    if (ticket != 0) {
      if (std::ranges::any_of(stamps, [](uint64_t& stamp) { return load(stamp) == 0; })) return;
      if (!stamps.empty() && load(stamps[0]) != kAbandoned) write_stamps(events, ticket, stamps);
    }
    const size_t size = entry_words(stamps.size());
    std::fill_n(rest.begin(), size, 0);
    tail += size;
    tail_.store(tail, std::memory_order_release);
  }
}

}  // namespace opscope::record::device
