#include "read/capture/stream/definitions.h"

#include <zstd.h>

#include <algorithm>

#include "capture/device_records.h"

namespace opscope::read {
namespace {

using namespace capture;

// A tensor in the model, with its share of the groups, sums and caches that are made for its graph.
constexpr size_t kDecodedTensorBytes = 900;
// Below this, compressing costs more time than the bytes are worth.
constexpr size_t kLeastPackedBytes = 2048;
constexpr int kFastLevel = -1;

}  // namespace

PackedRecords::PackedRecords(Bytes records) : size_(records.size()) {
  if (size_ < kLeastPackedBytes) {
    bytes_.assign(records.begin(), records.end());
    return;
  }
  std::vector<uint8_t> room(ZSTD_compressBound(size_));
  const size_t size = ZSTD_compress(room.data(), room.size(), records.data(), size_, kFastLevel);
  if (ZSTD_isError(size)) throw std::bad_alloc();
  bytes_.assign(room.begin(), room.begin() + static_cast<ptrdiff_t>(size));
}

std::vector<uint8_t> PackedRecords::unpack() const {
  if (size_ < kLeastPackedBytes) return bytes_;
  std::vector<uint8_t> records(size_);
  if (ZSTD_decompress(records.data(), size_, bytes_.data(), bytes_.size()) != size_) throw std::bad_alloc();
  return records;
}

bool Definitions::is_part_of_one(uint8_t tag) {
  const auto is_within = [&](Tag first, Tag last) { return Tag{tag} >= first && Tag{tag} <= last; };
  return is_within(Tag::kGraphDefinition, Tag::kGraphPatches) || is_within(Tag::kPlanDefinition, Tag::kPlanLaunch);
}

size_t Definitions::take(const RawRecord& record, uint32_t lane, uint32_t segment) {
  switch (Tag{record.tag}) {
    case Tag::kGraphDefinition: {
      const auto header = record.as<GraphDefinition>();
      open_graphs_[lane] = {
          {header, {}, {}, 0, lane, segment}, {}, header.nodes <= header.tensors ? header.tensors : 0};
      return 0;
    }
    case Tag::kGraphVariant: {
      const auto variant = record.as<GraphVariant>();
      open_graphs_[lane] = {{{variant.graph}, variant, {}, 0, lane, segment}, {}, 2 * uint64_t{variant.patches}};
      return 0;
    }
    case Tag::kPlanDefinition: {
      const auto header = record.as<PlanDefinition>();
      open_plans_[lane] = {header.plan,
                           {{record.whole.begin(), record.whole.end()}, segment},
                           uint64_t{header.kernels} + header.launches};
      return 0;
    }
    case Tag::kPlanKernel:
    case Tag::kPlanLaunch: add_to_plan(record, open_plans_[lane]); return 0;
    default: return add_to_graph(record, open_graphs_[lane]);
  }
}

void Definitions::add_to_plan(const RawRecord& record, OpenPlan& open) {
  if (open.missing == 0) return;
  open.plan.records.insert(open.plan.records.end(), record.whole.begin(), record.whole.end());
  if (--open.missing == 0) plans_[open.id] = std::move(open.plan);
}

size_t Definitions::add_to_graph(const RawRecord& record, OpenGraph& open) {
  GraphRecords& graph = open.graph;
  const uint8_t* rest = record.body().data();
  const uint8_t* end = rest + record.body().size();
  uint64_t id = 0;
  if (open.missing == 0 || !get_varint(rest, end, id) || id != graph.definition.graph ||
      graph.variant.has_value() != (Tag{record.tag} == Tag::kGraphPatches))
    return 0;
  const auto size = static_cast<size_t>(end - rest) + 1;
  open.contents.insert(open.contents.end(),
                       {record.tag, static_cast<uint8_t>(size), static_cast<uint8_t>(size >> 8), 0});
  open.contents.insert(open.contents.end(), rest, end);
  uint64_t parts = Tag{record.tag} == Tag::kGraphTensor ? 1 : 0;
  if (graph.variant) get_varint(rest, end, parts);
  open.missing -= std::min(parts, open.missing);
  if (open.missing > 0) return 0;

  graph.digest =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(open.contents.data()), open.contents.size()}) +
      graph.definition.nodes;
  std::weak_ptr<const PackedRecords>& shared = contents_of_digest_[graph.digest];
  graph.contents = shared.lock();
  if (!graph.contents) shared = graph.contents = std::make_shared<const PackedRecords>(open.contents);
  graphs_[graph.definition.graph] = graph;
  if (!digests_in_piece_.insert(graph.digest).second) return 0;
  // A variant of other shapes has about two patches for each tensor, and becomes a graph of its own. One that only
  // moves tensors has far fewer, and does not.
  return (graph.variant ? graph.variant->patches / 2 : graph.definition.tensors) * kDecodedTensorBytes;
}

void Definitions::forget_before(uint32_t segment) {
  if (segment <= oldest_segment_) return;
  oldest_segment_ = segment;
  const auto is_old = [&](const auto& entry) { return entry.second.segment < segment; };
  std::erase_if(graphs_, is_old);
  std::erase_if(plans_, is_old);
  std::erase_if(contents_of_digest_, [](const auto& entry) { return entry.second.expired(); });
}

std::vector<GraphRecords> Definitions::graphs_named(const std::set<uint32_t>& ids) const {
  std::set<uint32_t> with_bases = ids;
  for (const uint32_t id : ids) {
    if (const auto found = graphs_.find(id); found != graphs_.end() && found->second.variant)
      with_bases.insert(found->second.variant->base);
  }
  std::vector<GraphRecords> named;
  for (const uint32_t id : with_bases) {
    if (const auto found = graphs_.find(id); found != graphs_.end()) named.push_back(found->second);
  }
  std::ranges::stable_sort(named, {},
                           [](const GraphRecords& it) { return std::pair(it.variant.has_value(), it.lane); });
  return named;
}

std::vector<uint8_t> Definitions::plans_named(const std::set<uint64_t>& ids) const {
  std::vector<uint8_t> records;
  for (const uint64_t id : ids) {
    if (const auto found = plans_.find(id); found != plans_.end())
      records.insert(records.end(), found->second.records.begin(), found->second.records.end());
  }
  return records;
}

}  // namespace opscope::read
