#include "record/ggml/weight_names.h"

#include <atomic>
#include <cstring>

#include "record/core/hash.h"
#include "record/core/memory.h"

namespace opscope::record::ggml {
namespace {

// libstdc++'s layouts, which the hooked function's mangled name vouches for. The recorder does not link that library.
struct TreeLinks {
  int colour;
  const TreeLinks* parent;  // of the map's own links: the root
  const TreeLinks* left;
  const TreeLinks* right;
};
struct Map {
  char comparison;
  TreeLinks links;
  size_t size;
};
struct MapEntry {
  TreeLinks links;
  const char* key;
  size_t key_bytes;
  std::array<char, 16> short_key;
  const abi::Tensor* tensor;
};

// The largest models have a few thousand weights.
constexpr size_t kSlots = 16'384;
constexpr size_t kMostProbes = 64;
constexpr int kMostTreeDepth = 64;

struct Slot {
  std::atomic<const abi::Tensor*> tensor;
  std::array<int64_t, 4> shape;  // tells it from a later tensor at the same address
  std::array<char, 152> name;    // whose last byte stays 0
};

std::atomic<Slot*> slots = nullptr;

// Its own slot, or else a free one. Null if the table is crowded there.
Slot* slot_for(Slot* table, const abi::Tensor* tensor) {
  for (size_t probe = 0, start = mix(address_of(tensor), 0); probe < kMostProbes; ++probe) {
    Slot& slot = table[(start + probe) % kSlots];
    const abi::Tensor* owner = slot.tensor.load(std::memory_order_acquire);
    if (!owner || owner == tensor) return &slot;
  }
  return nullptr;
}

void remember_subtree(Slot* table, const TreeLinks* links, int depth) {
  if (!links || depth == kMostTreeDepth) return;
  const auto& entry = *reinterpret_cast<const MapEntry*>(links);
  if (Slot* slot = entry.tensor ? slot_for(table, entry.tensor) : nullptr) {
    slot->shape = entry.tensor->shape;
    slot->name = {};
    std::memcpy(slot->name.data(), entry.key, std::min(entry.key_bytes, slot->name.size() - 1));
    slot->tensor.store(entry.tensor, std::memory_order_release);
  }
  remember_subtree(table, links->left, depth + 1);
  remember_subtree(table, links->right, depth + 1);
}

}  // namespace

void remember_weight_names(const void* map) {
  static auto* const table = static_cast<Slot*>(reserve_memory(kSlots * sizeof(Slot)));
  if (!table || !map) return;
  remember_subtree(table, static_cast<const Map*>(map)->links.parent, 0);
  slots.store(table, std::memory_order_release);
}

const char* remembered_name_of(const abi::Tensor& tensor) {
  Slot* table = slots.load(std::memory_order_acquire);
  const Slot* slot = table ? slot_for(table, &tensor) : nullptr;
  return slot && slot->tensor.load(std::memory_order_acquire) == &tensor && slot->shape == tensor.shape
             ? slot->name.data()
             : nullptr;
}

}  // namespace opscope::record::ggml
