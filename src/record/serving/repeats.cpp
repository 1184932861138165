#include "record/serving/repeats.h"

#include <atomic>

#include "record/core/hash.h"
#include "record/core/memory.h"

namespace opscope::record::serving {
namespace {

constexpr int32_t kWindowTokens = 8;
constexpr unsigned kPromptBits = 11;
constexpr uint32_t kPromptMask = (1U << kPromptBits) - 1;
constexpr auto kRelaxed = std::memory_order_relaxed;

}  // namespace

// Threads may share one by chance, which spoils only their counts.
struct RepeatCounter::Sequence {
  std::atomic<uint64_t> window;
  std::atomic<int32_t> next_position;
  std::atomic<uint32_t> prompt;
  std::atomic<bool> is_within_prompt;
};

struct RepeatCounter::Memory {
  // Part of a hash, and in the low bits the number of the prompt that first had it.
  std::array<std::atomic<uint32_t>, size_t{1} << 19> seen;
  std::array<Sequence, 1024> sequences;
  std::atomic<uint32_t> prompts;
};

RepeatCounter::RepeatCounter(uint64_t context, capture::BatchSequence& part) : part_(part), context_(context) {
  static auto* const memory = static_cast<Memory*>(reserve_memory(sizeof(Memory)));
  memory_ = memory;
  if (!memory) return;
  sequence_ = &memory->sequences[(mix(context, 0) + static_cast<uint32_t>(part.sequence)) % memory->sequences.size()];
  const bool follows = part.first_position > 0 && sequence_->next_position.load(kRelaxed) == part.first_position;
  if (!follows) sequence_->window.store(0, kRelaxed);
  const bool is_new_prompt = part.tokens > 1 && part.outputs != part.tokens;
  if (part.first_position == 0 || (is_new_prompt && !(follows && sequence_->is_within_prompt.load(kRelaxed))))
    sequence_->prompt.store(memory->prompts.fetch_add(1, kRelaxed) & kPromptMask, kRelaxed);
}

// What a prompt repeats of itself does not count, since no cache could have held that.
bool RepeatCounter::was_seen(uint64_t hash) {
  std::atomic<uint32_t>& entry = memory_->seen[hash % memory_->seen.size()];
  const uint32_t tag = static_cast<uint32_t>(hash >> 32) & ~kPromptMask;
  const uint32_t own = tag | sequence_->prompt.load(kRelaxed);
  const uint32_t found = entry.load(kRelaxed);
  if ((found & ~kPromptMask) == tag) return found != own;
  entry.store(own, kRelaxed);
  return false;
}

void RepeatCounter::add(int32_t token) {
  if (!memory_) return;
  // Each token is shifted out after kWindowTokens others.
  const uint64_t window =
      (sequence_->window.load(kRelaxed) << 64 / kWindowTokens) ^ mix(static_cast<uint32_t>(token), context_);
  sequence_->window.store(window, kRelaxed);
  const uint32_t position = static_cast<uint32_t>(part_.first_position) + static_cast<uint32_t>(added_++);
  repeated_ += was_seen(mix(window, UINT64_MAX)) ? 1 : 0;
  if (was_seen(mix(window, position)) && !has_changed_) unchanged_ = added_;
  // A changed token spoils every window that holds it. Fewer misses in a row are hashes that the table has lost.
  has_changed_ = has_changed_ || added_ - unchanged_ >= kWindowTokens;
}

void RepeatCounter::finish() {
  if (!memory_) return;
  sequence_->next_position.store(part_.first_position + part_.tokens, kRelaxed);
  sequence_->is_within_prompt.store(part_.outputs == 0 || (part_.outputs < 0 && part_.tokens > 1), kRelaxed);
  if (added_ == 0) return;
  part_.repeated_tokens = repeated_;
  part_.unchanged_tokens = has_changed_ ? unchanged_ : added_;
}

}  // namespace opscope::record::serving
