#include "record/ggml/graph_cache.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "record/core/session.h"
#include "record/ggml/hooks.h"
#include "record/ggml/known_graph.h"

namespace opscope::record::ggml {
namespace {

// Threads that launch graphs at the same moment each take a cache of their own. The first holds the largest graphs.
constexpr std::array<size_t, 5> kCacheTensors = {60'000, 12'000, 12'000, 6'000, 6'000};
constexpr size_t kDirectorySize = 4096;  // half full with the parts of 80 layers on 12 devices
constexpr size_t kIndexTableSize = 131'072;

// A server goes back and forth between dozens of shapes, as its slots start and finish.
constexpr size_t kRememberedVariants = 512;
constexpr size_t kRememberedSplits = 128;

// A split that its uid shows to be unchanged is known without reading any of it.
struct UnchangedSplit {
  uint64_t uid;
  const abi::Tensor* const* nodes;
  int32_t node_count;
  uint32_t id;
  uint32_t withdrawals;  // of the hooks, before it last ran
};

struct Variant {
  uint32_t tensors_id;  // of the known graph's list of tensors
  uint64_t nodes_hash;
  uint64_t sources_hash;
  uint32_t id;
};

struct KnownGraph {
  uint64_t key;         // 0 for a free entry
  uint32_t tensors_id;  // the id of the definition with which its list of tensors came
  uint32_t base_id;
  uint32_t first_tensor;
  uint32_t tensor_count;
};

std::atomic<uint32_t> last_graph_id = 0;

uint32_t new_graph_id() { return last_graph_id.fetch_add(1, std::memory_order_relaxed) + 1; }

uint64_t hash_tensors(std::span<const KnownTensor> tensors) {
  constexpr size_t kPrefetchDistance = 4;
  uint64_t hash = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    // The weights have pushed the graph out of the caches since it last ran.
    const auto* ahead =
        reinterpret_cast<const char*>(tensors[std::min(i + kPrefetchDistance, tensors.size() - 1)].live);
    for (size_t line = 0; line < sizeof(abi::Tensor); line += 64) __builtin_prefetch(ahead + line);
    hash = mix(hash, hash_words(tensors[i].live, sizeof(abi::Tensor) / 8));
  }
  return hash;
}

// A definition does this too, but a graph that is known from before the hooks were withdrawn gets none.
void watch_buffers(const Library& library, const abi::Graph& graph) {
  abi::Buffer* latest = nullptr;
  for (const abi::Tensor* node : std::span(graph.nodes, static_cast<size_t>(graph.node_count))) {
    for (const abi::Tensor* source : node->sources) {
      if (source && source->buffer && std::exchange(latest, source->buffer) != source->buffer)
        watch_buffer(library, latest);
    }
  }
}

// All zeroes is its empty state, so it lives in untouched reserved memory.
class Cache {
 public:
  bool try_take() { return !taken_.exchange(true, std::memory_order_acquire); }
  void give_back() { taken_.store(false, std::memory_order_release); }

  uint32_t record(Lane& lane, const Library& library, const abi::Graph& graph, uint64_t uid,
                  std::span<KnownTensor> storage) {
    // Definitions do not carry over into another segment, nor past a change in what a buffer's handle means.
    const uint64_t era = mix(lane.segment, buffer_generation());
    if (era != era_ || graphs_ > kDirectorySize / 2) forget_all(era);
    UnchangedSplit& unchanged = splits_[mix(address_of(graph.nodes), 0) % splits_.size()];
    if (const uint32_t count = withdrawals(); std::exchange(unchanged.withdrawals, count) != count)
      watch_buffers(library, graph);
    if (uid != 0 && unchanged.uid == uid && unchanged.nodes == graph.nodes && unchanged.node_count == graph.node_count)
      return unchanged.id;
    const auto nodes = static_cast<size_t>(graph.node_count);
    const uint64_t key = hash_words(graph.nodes, nodes) | 1;

    KnownGraph* known = &entry_for(key);
    uint32_t id = known->key == key ? recognise(lane, library, *known, tensors_of(*known, storage), nodes) : 0;
    if (id == 0) id = define(lane, library, graph, *known, storage);
    if (id == 0 && tensors_used_ > 0) {
      forget_all(era);
      known = &entry_for(key);
      id = define(lane, library, graph, *known, storage);
    }
    if (id == 0) return 0;
    graphs_ += std::exchange(known->key, key) == 0 ? 1 : 0;
    unchanged = {uid, graph.nodes, graph.node_count, id, unchanged.withdrawals};
    return id;
  }

 private:
  void forget_all(uint64_t era) {
    for (size_t i = 0; graphs_ > 0 && i < directory_.size(); ++i) directory_[i].key = 0;
    splits_ = {};
    graphs_ = 0;
    tensors_used_ = 0;
    era_ = era;
  }

  KnownGraph& entry_for(uint64_t key) {
    for (size_t at = key >> 1;; ++at) {
      KnownGraph& entry = directory_[at % kDirectorySize];
      if (entry.key == key || entry.key == 0) return entry;
    }
  }

  static std::span<KnownTensor> tensors_of(const KnownGraph& known, std::span<KnownTensor> storage) {
    return storage.subspan(known.first_tensor, known.tensor_count);
  }

  void remember(const KnownGraph& known, uint32_t id, uint64_t nodes_hash, std::span<const KnownTensor> sources) {
    variants_[nodes_hash % variants_.size()] = {known.tensors_id, nodes_hash, hash_tensors(sources), id};
  }

  // Returns 0 if the graph is better defined afresh.
  uint32_t recognise(Lane& lane, const Library& library, KnownGraph& known, std::span<const KnownTensor> tensors,
                     size_t nodes) {
    const uint64_t nodes_hash = hash_tensors(tensors.first(nodes));
    // Equal nodes point to the same sources, which are therefore alive.
    if (const Variant& variant = variants_[nodes_hash % variants_.size()];
        variant.tensors_id == known.tensors_id && variant.nodes_hash == nodes_hash &&
        variant.sources_hash == hash_tensors(tensors.subspan(nodes))) {
      return variant.id;
    }
    const std::optional<size_t> changes = count_changes(library, tensors, nodes);
    if (!changes || *changes > 2 * tensors.size() + 16) return 0;
    const uint32_t id = *changes == 0 ? known.base_id : new_graph_id();
    const capture::GraphVariant variant{id, known.base_id, static_cast<uint32_t>(*changes)};
    if (*changes > 0 && !write_variant(lane, library, variant, tensors, nodes)) return 0;
    remember(known, id, nodes_hash, tensors.subspan(nodes));
    return id;
  }

  uint32_t define(Lane& lane, const Library& library, const abi::Graph& graph, KnownGraph& known,
                  std::span<KnownTensor> storage) {
    const auto nodes = static_cast<size_t>(graph.node_count);
    const size_t room = std::min(storage.size() - tensors_used_, nodes * (capture::kMaxSources + 2));
    TensorIndex index(std::span<uint32_t>(index_table_).first(std::bit_ceil(2 * room + 1)),
                      storage.subspan(tensors_used_, room));
    const uint32_t id = new_graph_id();
    if (!index_graph(graph, index) || !write_definition(lane, library, id, nodes, index)) return 0;
    // Earlier variants stay valid as long as they cover the same tensors.
    const bool same_tensors = known.key != 0 && std::ranges::equal(tensors_of(known, storage), index.tensors(), {},
                                                                   &KnownTensor::live, &KnownTensor::live);
    if (same_tensors) {
      std::ranges::copy(index.tensors(), tensors_of(known, storage).begin());
    } else {
      known.tensors_id = id;
      known.first_tensor = static_cast<uint32_t>(tensors_used_);
      known.tensor_count = static_cast<uint32_t>(index.tensors().size());
      tensors_used_ += known.tensor_count;
    }
    known.base_id = id;
    const std::span<const KnownTensor> tensors = tensors_of(known, storage);
    remember(known, id, hash_tensors(tensors.first(nodes)), tensors.subspan(nodes));
    return id;
  }

  std::atomic<bool> taken_;
  uint64_t era_;
  size_t graphs_;
  size_t tensors_used_;
  std::array<UnchangedSplit, kRememberedSplits> splits_;
  std::array<Variant, kRememberedVariants> variants_;
  std::array<KnownGraph, kDirectorySize> directory_;
  std::array<uint32_t, kIndexTableSize> index_table_;
};

constexpr size_t cache_bytes(size_t tensors) { return sizeof(Cache) + tensors * sizeof(KnownTensor); }

constexpr size_t total_cache_bytes() {
  size_t bytes = 0;
  for (const size_t tensors : kCacheTensors) bytes += cache_bytes(tensors);
  return bytes;
}

static_assert(2 * kCacheTensors[0] < kIndexTableSize);
static_assert(total_cache_bytes() < size_t{20} << 20, "part of the 64 MB that the recorder may add to its host");

}  // namespace

uint32_t record_graph(Lane& lane, const Library& library, const abi::Graph& graph, uint64_t layout_serial) {
  // The two counts must not meet.
  const uint64_t uid = library.uid_of(graph) != 0 || layout_serial == 0 ? library.uid_of(graph) : ~layout_serial;
  static char* const memory = static_cast<char*>(reserve_memory(total_cache_bytes()));
  char* at = memory;
  for (const size_t tensors : kCacheTensors) {
    if (!memory) break;
    auto* cache = reinterpret_cast<Cache*>(at);
    const std::span storage(reinterpret_cast<KnownTensor*>(at + sizeof(Cache)), tensors);
    at += cache_bytes(tensors);
    if (!cache->try_take()) continue;
    const uint32_t id = cache->record(lane, library, graph, uid, storage);
    cache->give_back();
    return id;
  }
  return 0;
}

}  // namespace opscope::record::ggml
