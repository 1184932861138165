// The graph that a runtime has built. A kernel that computes several nodes is a row of its own, which they point to.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

using model::kNone;

struct Work {
  std::string id;
  const model::OpGroup* group = nullptr;
  double calls = 0;
  double total_ns = 0;
  double compile_ns = 0;
};

std::string node_id(uint32_t node) { return fmt::format("N{}", node); }

const std::string& kernel_of(const model::Catalog& catalog, const model::OpGroup& group) {
  return catalog.strings[catalog.kernels[group.kernels.front()].name];
}

// One for each set of nodes that a kernel computed, in order of their first run.
std::vector<Work> work_of(const Profile& profile) {
  std::vector<std::pair<int64_t, uint32_t>> first_runs;
  for (uint32_t index = 0; index < profile.totals.size(); ++index) {
    const OpTotal& total = profile.totals[index];
    if (profile.group_of(total).stated_work) first_runs.emplace_back(total.first_start_ns, index);
  }
  std::sort(first_runs.begin(), first_runs.end());

  std::vector<Work> works;
  std::map<std::pair<std::vector<uint32_t>, std::vector<model::KernelId>>, size_t> known;
  size_t fusions = 0;
  for (const auto& [start_ns, index] : first_runs) {
    const OpTotal& total = profile.totals[index];
    const model::OpGroup& group = profile.group_of(total);
    const auto [entry, is_new] = known.try_emplace({group.nodes, group.kernels}, works.size());
    if (is_new)
      works.push_back({group.nodes.size() > 1 ? fmt::format("F{}", fusions++) : node_id(group.nodes[0]), &group});
    works[entry->second].calls += total.calls;
    works[entry->second].total_ns += total.total_ns;
    works[entry->second].compile_ns += total.compile_ns;
  }
  return works;
}

std::string parents_of(const model::Graph& graph, const std::vector<uint32_t>& nodes) {
  std::vector<std::string> parents;
  for (const uint32_t node : nodes) {
    for (const uint32_t source : graph.tensors[node].sources) {
      if (source != kNone && std::ranges::count(nodes, source) == 0) parents.push_back(node_id(source));
    }
  }
  return fmt::format("{}", fmt::join(parents, " "));
}

Cells time_cells(const Profile& profile, const Work& work) {
  return {whole(work.total_ns), whole(work.total_ns - work.compile_ns), ratio(work.total_ns, profile.scopes.kernel_ns)};
}

std::string code_text(uint32_t op_code) { return fmt::format("0x{:08x}", op_code); }

}  // namespace

Table nodes_table(const Profile& profile) {
  const model::Catalog& catalog = profile.catalog;
  const model::BuiltGraph& built = catalog.built_graph;
  Table table{"nodes", "Operation graph", {}, {}, {}, 60};
  const bool folded = std::ranges::any_of(built.nodes, [](const auto& node) { return node.repeats > 1; });
  table.columns = {{"id", "node"},
                   {"op", "operation"},
                   {"name", "tensor", Unit::kText, 4},
                   {"op_code", "op code", Unit::kText, 2},
                   {"dtype", "dtype", Unit::kText, 1},
                   {"runs", "runs", Unit::kCount},
                   {"total_ns", "kernel ms", Unit::kMilliseconds},
                   {"net_ns", "net ms", Unit::kMilliseconds, 3},
                   {"share", "", Unit::kShare, Column::kDataOnly},
                   {"parents", "parents"},
                   {"fused_into", "fused in"},
                   {"declarations", "declared", Unit::kCount, folded ? 5 : Column::kDataOnly}};
  if (built.graph == kNone) return table;
  const model::Graph& graph = catalog.graphs[built.graph];
  const std::vector<Work> works = work_of(profile);
  std::vector<Work> own_work(graph.node_count);
  std::vector<Cell> fused_into(graph.node_count);
  std::multimap<uint32_t, const Work*> fusions_ending_in;
  for (const Work& work : works) {
    const std::vector<uint32_t>& nodes = work.group->nodes;
    if (nodes.size() == 1) own_work[nodes[0]] = work;
    if (nodes.size() == 1) continue;
    fusions_ending_in.emplace(nodes.back(), &work);
    for (const uint32_t node : nodes) fused_into[node] = work.id;
  }

  const bool filtered = profile.stages.empty() || !profile.filter.phases.empty() || profile.filter.limits_time();
  for (uint32_t index = 0; index < graph.node_count; ++index) {
    const model::BuiltNode& node = built.nodes[index];
    const model::Tensor& tensor = graph.tensors[index];
    table.rows.push_back(Cells{node_id(index), catalog.strings[node.op], text_or_unknown(catalog.strings[tensor.name]),
                               code_text(node.op_code), text_or_unknown(catalog.strings[tensor.type]),
                               filtered && !works.empty() ? whole(own_work[index].calls) : Cell(node.runs)} +
                         time_cells(profile, own_work[index]) +
                         Cells{parents_of(graph, {index}), fused_into[index], node.repeats});
    for (auto [entry, end] = fusions_ending_in.equal_range(index); entry != end; ++entry) {
      const Work& work = *entry->second;
      const model::StatedWork its = work.group->stated_work.value_or(model::StatedWork());
      table.rows.push_back(Cells{work.id,
                                 kernel_of(catalog, *work.group),
                                 {},
                                 its.op_code ? Cell(code_text(its.op_code)) : Cell(),
                                 text_or_unknown(catalog.strings[its.dtype]),
                                 whole(work.calls)} +
                           time_cells(profile, work) + Cells{parents_of(graph, work.group->nodes), {}, {}});
    }
  }

  constexpr size_t kLongestSequence = 60;
  std::vector<std::string> sequence;
  for (size_t i = 0; i < std::min(works.size(), kLongestSequence); ++i)
    sequence.push_back(works[i].id + ":" + kernel_of(catalog, *works[i].group));
  if (works.size() > kLongestSequence) sequence.push_back(fmt::format("{} more", works.size() - kLongestSequence));
  if (!works.empty())
    table.notes.push_back(
        fmt::format("Kernel sequence (first execution of each node): {}", fmt::join(sequence, " -> ")));
  if (!fusions_ending_in.empty() && built.fusions_are_inferred)
    table.notes.emplace_back(
        "The file does not say which nodes a fused kernel computed; they are those that never ran alone.");
  return table;
}

Table kernel_sequence_table(const Profile& profile) {
  Table table{"kernel_sequence", "Kernel sequence", {{"id", "node"}, {"kernel", "kernel"}}, {}, {}};
  for (const Work& work : work_of(profile)) table.rows.push_back({work.id, kernel_of(profile.catalog, *work.group)});
  table.data_only = true;
  return table;
}

}  // namespace opscope::analyze
