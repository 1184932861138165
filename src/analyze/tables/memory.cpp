// Buffers by what they hold, and over time.
#include <algorithm>
#include <utility>

#include "analyze/naming/names.h"
#include "analyze/tables/tables.h"
#include "model/backend_names.h"

namespace opscope::analyze {
namespace {

constexpr std::array<std::string_view, 4> kRoles = {"weights", "kv_cache", "compute", "other"};
using BytesByRole = std::array<int64_t, kRoles.size()>;

std::vector<size_t> roles_of_buffers(const model::Catalog& catalog) {
  std::vector<size_t> roles;
  for (const model::Buffer& buffer : catalog.buffers) {
    roles.push_back(buffer.usage == model::BufferUsage::kWeights   ? 0
                    : buffer.usage == model::BufferUsage::kCompute ? 2
                                                                   : 3);
  }
  for (const model::Graph& graph : catalog.graphs) {
    for (size_t i = graph.node_count; i < graph.tensors.size(); ++i) {
      const model::Tensor& tensor = graph.tensors[i];
      if (tensor.buffer != model::kNone && roles[tensor.buffer] == 3 && is_kv_cache(catalog, graph, tensor))
        roles[tensor.buffer] = 1;
    }
  }
  return roles;
}

struct Level {
  int64_t time_ns = 0;
  std::string backend;
  BytesByRole bytes{};

  int64_t total() const { return bytes[0] + bytes[1] + bytes[2] + bytes[3]; }
};

// What a backend holds after each change to it. All host memory counts as the CPU's.
std::vector<Level> levels_of(const model::Catalog& catalog) {
  const std::vector<size_t> roles = roles_of_buffers(catalog);
  std::vector<std::tuple<int64_t, int, size_t>> changes;
  const bool sees_devices = std::ranges::any_of(catalog.buffers, [&](const model::Buffer& buffer) {
    return !buffer.on_host && !model::is_tensor_split(catalog.strings[buffer.name]) &&
           buffer.usage == model::BufferUsage::kWeights;
  });
  for (size_t i = 0; i < catalog.buffers.size(); ++i) {
    // A buffer of a tensor split only stands for one on each device.
    if (sees_devices && model::is_tensor_split(catalog.strings[catalog.buffers[i].name])) continue;
    changes.emplace_back(catalog.buffers[i].allocated_ns, 1, i);
    if (const auto freed_ns = catalog.buffers[i].freed_ns) changes.emplace_back(*freed_ns, -1, i);
  }
  std::ranges::sort(changes);
  std::map<std::string, BytesByRole> held;
  std::vector<Level> levels;
  for (const auto& [time_ns, sign, index] : changes) {
    const model::Buffer& buffer = catalog.buffers[index];
    const std::string backend = buffer.on_host ? "CPU" : catalog.strings[buffer.name];
    held[backend][roles[index]] += sign * buffer.bytes;
    levels.push_back({time_ns, backend, held[backend]});
  }
  return levels;
}

Table table_of(std::string key, std::string title, const std::vector<Level>& levels) {
  Table table{std::move(key), std::move(title), {}, {}, {}};
  table.columns = {{"backend", "backend"},
                   {"time_ns", "at", Unit::kTime, 1},
                   {"weights_bytes", "weights", Unit::kBytes},
                   {"kv_cache_bytes", "KV cache", Unit::kBytes},
                   {"compute_bytes", "compute", Unit::kBytes},
                   {"other_bytes", "other", Unit::kBytes, 2},
                   {"total_bytes", "total", Unit::kBytes}};
  for (const Level& level : levels) {
    table.rows.push_back(
        {level.backend, level.time_ns, level.bytes[0], level.bytes[1], level.bytes[2], level.bytes[3], level.total()});
  }
  return table;
}

}  // namespace

Table memory_table(const Profile& profile) {
  std::map<std::string, Level> peaks;
  for (const Level& level : levels_of(profile.catalog)) {
    if (Level& peak = peaks[level.backend]; level.total() > peak.total()) peak = level;
  }
  std::vector<Level> levels;
  for (const auto* peak : largest_first(peaks, [](const Level& level) { return level.total(); }))
    levels.push_back(peak->second);
  Table table = table_of("memory", "Memory at its peak", levels);
  if (profile.filter != Filter()) table.title += " in the whole run";
  table.notes.emplace_back(
      "These are ggml's buffers. Mapped and repacked weights both count; a driver's own pools do not.");
  return table;
}

Table memory_over_time_table(const Profile& profile) {
  std::vector<Level> levels = levels_of(profile.catalog);
  if (profile.filter.limits_time()) {
    std::map<std::string, std::vector<Level>> of_backend;
    for (const Level& level : std::exchange(levels, {})) of_backend[level.backend].push_back(level);
    for (auto& [backend, changes] : of_backend) {
      profile.filter.clip_changes(changes, &Level::time_ns);
      std::ranges::copy(changes, std::back_inserter(levels));
    }
    std::ranges::stable_sort(levels, {}, &Level::time_ns);
  }
  Table table = table_of("memory_over_time", "Memory over time", levels);
  table.rows_on_screen = 12;
  return table;
}

}  // namespace opscope::analyze
