// How much of each compute buffer the graphs that ran really used, and on what.
#include <algorithm>

#include "analyze/naming/names.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

// In nodes since the start of the whole graph.
struct Lifetime {
  const model::Tensor* tensor = nullptr;
  size_t first = 0;
  size_t last = 0;

  double end_offset() const { return static_cast<double>(tensor->buffer_offset) + tensor->bytes(); }
  bool overlaps(const model::Tensor& other) const {
    const auto other_start = static_cast<double>(other.buffer_offset);
    return other_start < end_offset() && static_cast<double>(tensor->buffer_offset) < other_start + other.bytes();
  }
};

struct HighWater {
  double bytes = 0;
  const model::Tensor* reached_by = nullptr;
  std::vector<const model::Tensor*> alive;
};

// A tensor is known from split to split by its name and place. A node may reuse both of those, and is another tensor.
std::vector<Lifetime> lifetimes_in(const model::Catalog& catalog, const WholeGraph& whole) {
  std::vector<Lifetime> all;
  std::map<std::tuple<uint32_t, int64_t, model::StringId>, size_t> latest;
  size_t now = 0;
  for (const WholeGraph::Part& split : whole.splits) {
    const model::Graph& graph = catalog.graphs[split.graph];
    const size_t split_start = now;
    const auto touch = [&](uint32_t index) {
      const model::Tensor& root = graph.root(graph.tensors[index]);
      if (root.buffer == model::kNone || catalog.buffers[root.buffer].usage != model::BufferUsage::kCompute) return;
      const size_t born = root.is_input ? 0 : &root >= graph.tensors.data() + graph.node_count ? split_start : now;
      const auto [entry, is_new] = latest.try_emplace({root.buffer, root.buffer_offset, root.name});
      if (is_new || &root == &graph.tensors[now - split_start]) {
        entry->second = all.size();
        all.push_back({&root, born, now});
      }
      all[entry->second].last = root.is_output ? SIZE_MAX : now;
    };
    for (uint32_t node = 0; node < graph.node_count; ++node, ++now) {
      touch(node);
      for (const uint32_t source : graph.tensors[node].sources) {
        if (source != model::kNone) touch(source);
      }
    }
  }
  std::ranges::stable_sort(all, {}, &Lifetime::first);
  return all;
}

std::map<uint32_t, HighWater> high_water_marks(const Profile& profile) {
  std::map<uint32_t, HighWater> marks;
  for (const WholeGraph& whole : profile.whole_graphs) {
    const std::vector<Lifetime> lifetimes = lifetimes_in(profile.catalog, whole);
    std::map<uint32_t, const Lifetime*> highest;
    for (const Lifetime& life : lifetimes) {
      const Lifetime*& best = highest[life.tensor->buffer];
      if (!best || life.end_offset() > best->end_offset()) best = &life;
    }
    for (const auto& [buffer, top] : highest) {
      if (top->end_offset() <= marks[buffer].bytes) continue;
      HighWater& mark = marks[buffer] = {top->end_offset(), top->tensor, {}};
      for (const Lifetime& life : lifetimes) {
        if (life.tensor->buffer != buffer || life.first > top->first || life.last < top->first) continue;
        // An op that works in place takes over its source's memory.
        std::erase_if(mark.alive, [&](const model::Tensor* older) { return life.overlaps(*older); });
        mark.alive.push_back(life.tensor);
      }
      std::ranges::stable_sort(mark.alive, std::greater(), &model::Tensor::bytes);
    }
  }
  std::erase_if(marks, [](const auto& entry) { return !entry.second.reached_by; });
  return marks;
}

}  // namespace

Table compute_buffers_table(const Profile& profile) {
  const model::Catalog& catalog = profile.catalog;
  Table table{"compute_buffers", "Compute buffers", {}, {}, {}};
  table.columns = {{"buffer", "#", Unit::kCount},
                   {"name", "buffer"},
                   {"size_bytes", "size", Unit::kBytes},
                   {"high_water_bytes", "high water", Unit::kBytes},
                   {"used_share", "of size", Unit::kShareBar},
                   {"alive_bytes", "in use at high water", Unit::kBytes, 2},
                   {"reached_by", "reached by", Unit::kText, 1}};
  for (const auto& [index, mark] : high_water_marks(profile)) {
    const model::Buffer& buffer = catalog.buffers[index];
    double alive_bytes = 0;
    for (const model::Tensor* tensor : mark.alive) alive_bytes += tensor->bytes();
    table.rows.push_back({whole(index), catalog.strings[buffer.name], buffer.bytes, whole(mark.bytes),
                          ratio(mark.bytes, static_cast<double>(buffer.bytes)), whole(alive_bytes),
                          catalog.strings[mark.reached_by->name]});
  }
  if (!catalog.contexts.empty())
    table.notes.emplace_back(
        "llama.cpp lays these out for a full micro-batch (-ub) in a full context (-c), so smaller graphs leave gaps.");
  return table;
}

Table high_water_tensors_table(const Profile& profile) {
  const model::Catalog& catalog = profile.catalog;
  std::vector<const model::Tensor*> alive;
  for (const auto& [index, mark] : high_water_marks(profile)) alive = alive + mark.alive;
  std::ranges::stable_sort(alive, std::greater(), &model::Tensor::bytes);
  Table table{"high_water_tensors", "Tensors alive at the high-water mark", {}, {}, {}, 8};
  table.columns = {{"buffer", "#", Unit::kCount},
                   {"name", "tensor"},
                   {"shape", "shape", Unit::kText, 1},
                   {"offset_bytes", "offset", Unit::kBytes, 2},
                   {"bytes", "size", Unit::kBytes}};
  for (const model::Tensor* tensor : alive) {
    table.rows.push_back({whole(uint32_t{tensor->buffer}), catalog.strings[tensor->name], shape_name(catalog, *tensor),
                          tensor->buffer_offset, whole(tensor->bytes())});
  }
  return table;
}

}  // namespace opscope::analyze
