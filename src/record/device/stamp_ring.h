// Host memory into which devices write their stamps, so that reading them needs no call to a driver and no wait.
#pragma once

#include <atomic>
#include <span>

#include "record/core/stream.h"

namespace opscope::record::device {

// What a stamp adds to the capture, for the budget.
constexpr double kStampBytes = 2;

// Records all of a ticket's stamps, in nanoseconds of the device's clock.
void write_stamps(Stream& events, uint64_t ticket, std::span<uint64_t> stamps);

// Any thread may reserve or harvest. An entry is its count, its ticket and its stamps, and is done when none is 0.
class StampRing {
 public:
  // `words` is zeroed memory of even length.
  explicit StampRing(std::span<uint64_t> words) : words_(words) {}

  std::span<uint64_t> memory() const { return words_; }

  // Empty if the ring is full. Tickets are not 0.
  std::span<uint64_t> reserve(uint64_t ticket, size_t count);
  // For stamps that the device will never write.
  static void abandon(std::span<uint64_t> stamps);

  bool has_entries() const { return head_.load(std::memory_order_relaxed) != tail_.load(std::memory_order_relaxed); }
  // Writes the entries that are done, in order, and frees them. Does nothing while another thread is at it.
  void harvest(Stream& events);

 private:
  static constexpr size_t kHeaderWords = 2;
  static size_t entry_words(size_t count) { return (kHeaderWords + count + 1) / 2 * 2; }
  void start_entry(size_t at, uint64_t ticket, size_t count);
  void harvest_alone(Stream& events);

  std::span<uint64_t> words_;
  std::atomic<uint64_t> head_ = 0;
  std::atomic<uint64_t> tail_ = 0;
  std::atomic<bool> is_being_harvested_ = false;
};

}  // namespace opscope::record::device
