// Each device by itself, the critical path through them, and the traffic between them.
#include <fmt/format.h>

#include "analyze/profile/rate_sum.h"
#include "analyze/profile/transfers.h"
#include "analyze/tables/grouping.h"
#include "analyze/tables/row_set.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

// Those whose devices' times are known in full.
std::vector<const Stage*> stages_with_devices(const Profile& profile) {
  std::vector<const Stage*> stages;
  for (const Stage& stage : profile.stages) {
    if (!stage.devices.empty() && stage.units() > 0 && profile.has_rates(stage) && !profile.filter.picks_rows())
      stages.push_back(&stage);
  }
  return stages;
}

Columns part_columns(const Profile& profile) {
  const std::vector<const Stage*> stages = stages_with_devices(profile);
  const auto with_tokens = std::ranges::count_if(stages, [](const Stage* it) { return it->tokens.has_value(); });
  const char* head = with_tokens == std::ssize(stages) ? "per token"
                     : with_tokens == 0                ? "per step"
                                                       : "per token or step";
  return {{"total_ns", "total", Unit::kTime, 1},
          {"per_token_ns", head, Unit::kTime},
          {"share", "of phase", Unit::kShareBar}};
}

// A row for each part that took any time, with the largest first.
void add_part_rows(const Profile& profile, const Stage& stage, const Cells& head, const TimeByPart& times,
                   Table& table) {
  for (const auto* entry : largest_first(times, std::identity())) {
    const auto& [part, ns] = *entry;
    if (ns < 1) continue;
    table.rows.push_back(stage_cells(profile, stage) + head +
                         Cells{part.name(profile.catalog), whole(ns), whole(ns / stage.units()),
                               ratio(ns, static_cast<double>(stage.total_ns))});
  }
}

std::map<std::string, int64_t> peak_bytes_of_backends(const Profile& profile) {
  const Table memory = memory_table(profile);
  std::map<std::string, int64_t> bytes;
  for (const Cells& row : memory.rows)
    bytes[memory.get<std::string>(row, "backend").value_or("")] = memory.get<int64_t>(row, "total_bytes").value_or(0);
  return bytes;
}

// Its bytes and FLOPs a second while it ran ops, and the share of its roofs that this is.
Cells rate_cells(const Profile& profile, const Stage& stage, const DeviceTime& device,
                 const std::vector<std::optional<Floor>>& floors) {
  RateSum ops;
  for (const uint32_t index : stage.totals) {
    const model::OpGroup& group = profile.group_of(profile.totals[index]);
    if (group.backend == device.backend && profile.totals[index].cost && !is_all_reduce(profile.catalog, group))
      ops.add(profile, profile.totals[index], floors[index]);
  }
  if (!device.busy_ns || !ops.cost) return Cells(3);
  const double ns = std::min(ops.total_ns, *device.busy_ns);
  return {ratio(ops.cost->bytes(), ns), ratio(ops.cost->flops, ns),
          ops.floor_ns() ? ratio(*ops.floor_ns(), ns) : Cell()};
}

}  // namespace

Table devices_table(const Profile& profile) {
  Table table{"devices", "Devices", {}, {}, {}};
  table.columns = stage_columns(profile) + Columns{{"backend", "device"},
                                                   {"description", "", Unit::kText, Column::kDataOnly},
                                                   {"in_splits_ns", "", Unit::kTime, Column::kDataOnly},
                                                   {"busy_ns", "busy", Unit::kTime, 2},
                                                   {"idle_ns", "idle", Unit::kTime, 3},
                                                   {"busy_share", "busy share", Unit::kShareBar},
                                                   {"waits_most_for", "waits most for"},
                                                   {"memory_bytes", "memory", Unit::kBytes, 1},
                                                   {"gb_per_second", "GB/s", Unit::kNumber, 5},
                                                   {"gflops_per_second", "GFLOP/s", Unit::kNumber, 6},
                                                   {"roof_share", "of its roof", Unit::kShare, 4}};
  const std::vector<const Stage*> stages = stages_with_devices(profile);
  if (stages.empty()) return table;
  const std::vector<std::optional<Floor>> floors = floors_of(profile);
  const std::map<std::string, int64_t> peak_bytes = peak_bytes_of_backends(profile);
  const std::vector<model::Device>& known = profile.catalog.run.devices;
  for (const Stage* stage : stages) {
    const auto wall_ns = static_cast<double>(stage->total_ns);
    for (const DeviceTime& device : stage->devices) {
      const std::string& name = profile.catalog.strings[device.backend];
      const auto described = std::ranges::find(known, name, &model::Device::backend);
      const auto* longest = largest_first(device.waited_ns, std::identity()).front();
      table.rows.push_back(
          stage_cells(profile, *stage) +
          Cells{name, described == known.end() ? Cell() : text_or_unknown(described->description),
                whole(device.in_splits_ns), whole(device.busy_ns),
                device.busy_ns ? whole(wall_ns - *device.busy_ns) : Cell(),
                device.busy_ns ? ratio(*device.busy_ns, wall_ns) : Cell(),
                fmt::format("{} ({})", longest->first.name(profile.catalog), format_share(longest->second / wall_ns)),
                peak_bytes.contains(name) ? Cell(peak_bytes.at(name)) : Cell()} +
          rate_cells(profile, *stage, device, floors));
      if (!device.busy_ns && table.notes.empty())
        table.notes.emplace_back(
            "Where a device's ops were not timed, it is not known how busy it was within its splits.");
    }
  }
  return table;
}

Table critical_path_table(const Profile& profile) {
  Table table{"critical_path", "Critical path: what each phase had to wait for", {}, {}, {}};
  table.columns = stage_columns(profile) + Columns{{"name", "part"}} + part_columns(profile);
  for (const Stage* stage : stages_with_devices(profile)) add_part_rows(profile, *stage, {}, stage->path_ns, table);
  if (table.rows.empty()) return table;
  table.notes.emplace_back(
      "In launch gaps the host submits work, or a device waits for its next kernel. Ops that run meanwhile are not on "
      "the path, since making them faster would gain nothing.");
  return table;
}

Table device_waits_table(const Profile& profile) {
  Table table{"device_waits", "What each device waits for", {}, {}, {}};
  table.columns =
      stage_columns(profile) + Columns{{"backend", "device"}, {"name", "waits for"}} + part_columns(profile);
  for (const Stage* stage : stages_with_devices(profile)) {
    for (const DeviceTime& device : stage->devices)
      add_part_rows(profile, *stage, {profile.catalog.strings[device.backend]}, device.waited_ns, table);
  }
  return table;
}

Table transfers_table(const Profile& profile) {
  Table table{"transfers", "Traffic between devices", {}, {}, {}};
  table.columns = stage_columns(profile) + Columns{{"name", "kind"},
                                                   {"source", "from"},
                                                   {"backend", "to"},
                                                   {"calls", "calls", Unit::kCount, 2},
                                                   {"bytes", "bytes", Unit::kBytes},
                                                   {"total_ns", "total", Unit::kTime},
                                                   {"mean_ns", "mean", Unit::kTime, 1},
                                                   {"gb_per_second", "GB/s", Unit::kNumber},
                                                   {"method", "method", Unit::kText, 3}};
  for (const Stage* stage : stages_with_devices(profile)) {
    for (const Transfer& it : transfers_of(profile, *stage)) {
      table.rows.push_back(stage_cells(profile, *stage) +
                           Cells{it.is_all_reduce() ? "all-reduce" : "copy",
                                 it.is_all_reduce() ? "all" : profile.catalog.strings[it.source],
                                 profile.catalog.strings[it.backend], whole(it.calls), whole(it.bytes),
                                 whole(it.total_ns), whole(it.total_ns / it.calls), ratio(it.bytes, it.total_ns),
                                 method_name(it.method)});
    }
  }
  return table;
}

Table path_ops_table(const Profile& profile) {
  Table table{"path_ops", "Ops on the critical path", {}, {}, {}, 10};
  table.columns = stage_columns(profile) + Columns{{"name", "op"},
                                                   {"backend", "backend"},
                                                   {"total_ns", "total", Unit::kTime, 1},
                                                   {"path_ns", "on the path", Unit::kTime},
                                                   {"path_share", "of the op", Unit::kShare},
                                                   {"share", "of phase", Unit::kShareBar}};
  struct Times {
    double total_ns = 0;
    double path_ns = 0;
  };
  std::map<std::tuple<const Stage*, std::string, std::string>, Times> sums;
  for (const Stage* stage : stages_with_devices(profile)) {
    for (const uint32_t index : stage->totals) {
      const OpTotal& total = profile.totals[index];
      const model::OpGroup& group = profile.group_of(total);
      Times& sum = sums[{stage, op_name(profile.catalog, group), profile.catalog.strings[group.backend]}];
      sum = {sum.total_ns + total.total_ns, sum.path_ns + total.path_ns};
    }
  }
  for (const auto* entry : largest_first(sums, [](const Times& sum) { return sum.path_ns; })) {
    const auto& [stage, op, backend] = entry->first;
    const auto [total_ns, path_ns] = entry->second;
    table.rows.push_back(stage_cells(profile, *stage) + Cells{op, backend, whole(total_ns), whole(path_ns),
                                                              ratio(path_ns, total_ns),
                                                              ratio(path_ns, static_cast<double>(stage->total_ns))});
  }
  if (!table.rows.empty() && profile.is_sampled()) table.notes.push_back(note_on_sampling(profile));
  return table;
}

}  // namespace opscope::analyze
