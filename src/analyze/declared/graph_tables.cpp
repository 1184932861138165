// The declared graph. A kernel that computes several nodes is a row of its own, which they point to.
#include <fmt/format.h>

#include <set>

#include "analyze/declared/tables.h"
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

const std::string& kernel_of(const model::Trace& trace, const model::OpGroup& group) {
  return trace.strings[trace.kernels[group.kernels.front()].name];
}

// One for each set of nodes that a kernel computed, in order of their first run.
std::vector<Work> work_of(const DeclaredSums& sums) {
  std::vector<std::pair<int64_t, uint32_t>> first_runs;
  std::vector<bool> seen(sums.profile.totals.size());
  for (const model::KernelCall& call : sums.trace.declared.kernel_calls) {
    const uint32_t total = sums.profile.total_of(call);
    if (total == kNone || seen[total]) continue;
    seen[total] = true;
    first_runs.emplace_back(sums.trace.spans[sums.trace.splits[call.split].span].start_ns, total);
  }
  std::sort(first_runs.begin(), first_runs.end());

  std::vector<Work> works;
  std::map<std::pair<std::vector<uint32_t>, std::vector<uint32_t>>, size_t> known;
  size_t fusions = 0;
  for (const auto& [start_ns, index] : first_runs) {
    const OpTotal& total = sums.profile.totals[index];
    const model::OpGroup& group = sums.profile.group_of(total);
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

Cells time_cells(const DeclaredSums& sums, const Work& work) {
  return {whole(work.total_ns), whole(work.total_ns - work.compile_ns), ratio(work.total_ns, sums.kernel_ns)};
}

std::string code_text(uint32_t op_code) { return fmt::format("0x{:08x}", op_code); }

}  // namespace

Table nodes_table(const DeclaredSums& sums) {
  const model::Trace& trace = sums.trace;
  const model::Declared& declared = trace.declared;
  Table table{"nodes", "Operation graph", {}, {}, {}, 60};
  const bool folded = std::ranges::any_of(declared.nodes, [](const auto& node) { return node.repeats > 1; });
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
  if (declared.graph == kNone) return table;
  const model::Graph& graph = trace.graphs[declared.graph];
  const std::vector<Work> works = work_of(sums);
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

  const bool filtered = sums.profile.stages.empty() || !sums.profile.filter.phases.empty() ||
                        sums.profile.filter.from_ns > 0 || sums.profile.filter.to_ns < INT64_MAX;
  for (uint32_t index = 0; index < graph.node_count; ++index) {
    const model::DeclaredNode& node = declared.nodes[index];
    const model::Tensor& tensor = graph.tensors[index];
    table.rows.push_back(Cells{node_id(index), trace.strings[node.op], text_or_unknown(trace.strings[tensor.name]),
                               code_text(node.op_code), text_or_unknown(trace.strings[tensor.type]),
                               filtered && !works.empty() ? whole(own_work[index].calls) : Cell(node.runs)} +
                         time_cells(sums, own_work[index]) +
                         Cells{parents_of(graph, {index}), fused_into[index], node.repeats});
    for (auto [entry, end] = fusions_ending_in.equal_range(index); entry != end; ++entry) {
      const Work& work = *entry->second;
      const model::DeclaredWork its = work.group->declared.value_or(model::DeclaredWork());
      table.rows.push_back(Cells{work.id,
                                 kernel_of(trace, *work.group),
                                 {},
                                 its.op_code ? Cell(code_text(its.op_code)) : Cell(),
                                 text_or_unknown(trace.strings[its.dtype]),
                                 whole(work.calls)} +
                           time_cells(sums, work) + Cells{parents_of(graph, work.group->nodes), {}, {}});
    }
  }

  constexpr size_t kLongestSequence = 60;
  std::vector<std::string> sequence;
  for (size_t i = 0; i < std::min(works.size(), kLongestSequence); ++i)
    sequence.push_back(works[i].id + ":" + kernel_of(trace, *works[i].group));
  if (works.size() > kLongestSequence) sequence.push_back(fmt::format("{} more", works.size() - kLongestSequence));
  if (!works.empty())
    table.notes.push_back(
        fmt::format("Kernel sequence (first execution of each node): {}", fmt::join(sequence, " -> ")));
  if (!fusions_ending_in.empty() && trace.run.source != "opscope")
    table.notes.emplace_back(
        "The file does not say which nodes a fused kernel computed; they are those that never ran alone.");
  return table;
}

Table kernel_sequence_table(const DeclaredSums& sums) {
  Table table{"kernel_sequence", "Kernel sequence", {{"id", "node"}, {"kernel", "kernel"}}, {}, {}};
  for (const Work& work : work_of(sums)) table.rows.push_back({work.id, kernel_of(sums.trace, *work.group)});
  table.data_only = true;
  return table;
}

}  // namespace opscope::analyze
