// What an instrumented runtime allocated, moved and computed.
#include "analyze/profile/roofs.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

// Ops and bytes a nanosecond, which is billions a second.
Cells rates_of(const Calls& calls, double ns) {
  return {calls.ops ? ratio(*calls.ops, ns) : Cell(), calls.bytes > 0 ? ratio(calls.bytes, ns) : Cell()};
}

// The least time of a kernel's calls, by what bounds them.
struct KernelFloor {
  std::map<std::string, double> ns_by_bound;
  bool is_known = true;
};
using KernelKey = std::array<std::string, 3>;  // its name, dtype and backend

std::map<KernelKey, KernelFloor> floors_of_kernels(const Profile& profile) {
  const model::Strings& strings = profile.catalog.strings;
  const std::vector<std::optional<Floor>> floors = floors_of(profile);
  std::map<KernelKey, KernelFloor> of_kernel;
  for (size_t index = 0; index < floors.size(); ++index) {
    const model::OpGroup& group = profile.group_of(profile.totals[index]);
    if (!group.stated_work) continue;
    KernelFloor& its = of_kernel[{strings[profile.catalog.kernels[group.kernels.front()].name],
                                  strings[group.stated_work->dtype], strings[group.backend]}];
    its.is_known = its.is_known && floors[index];
    if (const std::optional<Floor>& floor = floors[index]) its.ns_by_bound[floor->bound] += floor->ns;
  }
  return of_kernel;
}

Cells roof_cells(const KernelSum& sum, const KernelFloor& floor) {
  if (!floor.is_known || floor.ns_by_bound.empty()) return Cells(2);
  double floor_ns = 0;
  for (const auto& [bound, ns] : floor.ns_by_bound) floor_ns += ns;
  return {largest_first(floor.ns_by_bound, std::identity()).front()->first, ratio(floor_ns, sum.net_ns())};
}

}  // namespace

Table memory_traffic_table(const Profile& profile) {
  Table table{"memory_traffic", "Memory traffic and pool", {}, {}, {}};
  table.columns = {{"id", "", Unit::kText, Column::kDataOnly},
                   {"name", "figure"},
                   {"count", "count", Unit::kCount},
                   {"bytes", "bytes", Unit::kCount},
                   {"share", "share", Unit::kShare}};
  const model::MemoryTraffic& memory = profile.catalog.memory_traffic;
  const Calls& copies = profile.scopes.copies;
  const bool has_pool = memory.pool_allocations > 0 || memory.pool_planned_bytes > 0 || memory.pool_committed_bytes > 0;
  if (!has_pool &&
      copies.count + memory.heap_allocations.count + memory.heap_releases.count + memory.handle_releases.count == 0)
    return table;

  const auto add = [&](const char* id, const char* name, model::Amount amount) {
    table.rows.push_back({id, name, amount.count, amount.bytes, {}});
  };
  add("heap_allocations", "external heap allocations", memory.heap_allocations);
  add("heap_releases", "external heap storage releases", memory.heap_releases);
  add("handle_releases", "memory-block handle releases", memory.handle_releases);
  table.rows.push_back({"copies", "copy operations", copies.count, whole(copies.bytes), {}});
  if (!has_pool) return table;

  const int64_t used = memory.pool_high_water_bytes;
  const auto share_of = [&](int64_t bytes) { return ratio(static_cast<double>(used), static_cast<double>(bytes)); };
  table.rows.insert(
      table.rows.end(),
      {{"pool_allocations", "pool block allocations", memory.pool_allocations, {}, {}},
       {"pool_planned", "pool planned bytes", {}, memory.pool_planned_bytes, {}},
       {"pool_committed", "pool committed bytes", {}, memory.pool_committed_bytes, {}},
       {"pool_high_water", "pool bump high-water", {}, used, {}},
       {"pool_unused", "pool reserved but unused", {}, std::max<int64_t>(memory.pool_committed_bytes - used, 0), {}},
       {"pool_utilization", "committed-space utilization", {}, {}, share_of(memory.pool_committed_bytes)},
       {"plan_realization", "plan realization", {}, {}, share_of(memory.pool_planned_bytes)}});
  return table;
}

// The keys of its first ten columns are those of tensor-profiler's FILE.roofline.csv.
Table throughput_table(const Profile& profile) {
  Table table{"throughput", "Algorithmic throughput and tensor traffic", {}, {}, {}, 10};
  table.columns = {{"kernel", "kernel"},
                   {"dtype", "dtype"},
                   {"operation_class", "class", Unit::kText, 3},
                   {"count", "", Unit::kCount, Column::kDataOnly},
                   {"time_ns", "", Unit::kTime, Column::kDataOnly},
                   {"bytes", "", Unit::kBytes, Column::kDataOnly},
                   {"ops", "", Unit::kFlops, Column::kDataOnly},
                   {"operational_intensity", "OP/byte", Unit::kFourDecimals, 2},
                   {"gops_per_second", "GOP/s", Unit::kThreeDecimals},
                   {"gb_per_second", "tensor GB/s", Unit::kThreeDecimals},
                   {"compile_ns", "", Unit::kTime, Column::kDataOnly},
                   {"net_gops_per_second", "net GOP/s", Unit::kThreeDecimals, 1},
                   {"net_gb_per_second", "net GB/s", Unit::kThreeDecimals, 1},
                   {"warm_gops_per_second", "warm GOP/s", Unit::kThreeDecimals, 5},
                   {"warm_gb_per_second", "warm GB/s", Unit::kThreeDecimals, 6},
                   {"backend", "", Unit::kText, Column::kDataOnly},
                   {"bound", "", Unit::kText, Column::kDataOnly},
                   {"roof_share", "of roof", Unit::kShare, 4}};
  std::map<KernelKey, KernelFloor> floors = floors_of_kernels(profile);
  for (const KernelSum& sum : profile.scopes.kernels) {
    const Calls& all = sum.all;
    table.rows.push_back(Cells{sum.name, text_or_unknown(sum.dtype),
                               sum.dtype.empty() ? Cell() : Cell(is_float_type(sum.dtype) ? "float" : "integer"),
                               all.count, whole(all.total_ns), whole(all.bytes), whole(all.ops),
                               all.ops ? ratio(*all.ops, all.bytes) : Cell()} +
                         rates_of(all, all.total_ns) + Cells{whole(sum.compile_ns)} + rates_of(all, sum.net_ns()) +
                         rates_of(sum.warm, sum.warm.total_ns) + Cells{sum.backend} +
                         roof_cells(sum, floors[{sum.name, sum.dtype, sum.backend}]));
  }
  table.notes = {
      "Ops and bytes are the runtime's own counts; the bytes are those of inputs and outputs, not DRAM "
      "traffic. Net rates are without compilation, and warm ones without cold calls."};
  return table;
}

}  // namespace opscope::analyze
