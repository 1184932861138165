// The graphs of the stage that took longest, with their repeated layers folded into one.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "analyze/naming/names.h"
#include "analyze/tables/tables.h"
#include "base/digest.h"

namespace opscope::analyze {
namespace {

using model::kNone;

struct FoldedNode {
  std::string op;
  std::string name;
  std::string shape;
  std::string weight;
  std::set<std::string> backends;
  std::set<size_t> parents;
  std::optional<size_t> fused_into;
  std::set<std::optional<Layer>> layers = {};
  double runs = 0;
  double total_ns = 0;
};

class Folder {
 public:
  explicit Folder(const model::Catalog& catalog) : catalog_(catalog) {}

  // A phase may have several kinds of graph: for a prompt's last batch, for each part of a network that was cut, or
  // merely because the first run gave names to tensors that had none.
  void add_graph(const WholeGraph& whole) {
    const auto is_known = [&](const WholeGraph::Part& it) {
      return folded_of_family_.contains(catalog_.graphs[it.graph].family);
    };
    if (std::ranges::all_of(whole.splits, is_known)) return;
    occurrences_.clear();
    for (const WholeGraph::Part& split : whole.splits) add_split(split);
  }

  // SIZE_MAX if it is in no graph that was added. A device's part of a split by tensor is a graph of its own, whose
  // nodes are known by their names.
  size_t folded_of(const model::Graph& graph, uint32_t node, bool is_part) const {
    if (const auto folded = folded_of_family_.find(graph.family); folded != folded_of_family_.end())
      return folded->second[node];
    const auto named = is_part ? folded_of_names_.find(names_of(graph, node)) : folded_of_names_.end();
    return named == folded_of_names_.end() ? SIZE_MAX : named->second;
  }

  std::vector<FoldedNode> nodes;

 private:
  using Names = std::array<model::StringId, 3>;

  // A layer has several nodes of one op and name, such as its norms, which differ in what they read.
  static Names names_of(const model::Graph& graph, uint32_t index) {
    const model::Tensor& node = graph.tensors[index];
    const model::Tensor* source = graph.source(node, 0);
    return {node.op, node.name, source ? source->name : model::StringId::kEmpty};
  }

  // The blocks of a named stack, and what is in no layer, are alike only if they have the same ops and shapes.
  std::map<std::optional<Layer>, uint64_t> structures_of(const model::Graph& graph,
                                                         const std::vector<std::optional<Layer>>& layers) const {
    std::map<std::optional<Layer>, uint64_t> structures;
    for (uint32_t i = 0; i < graph.node_count; ++i) {
      uint64_t& structure = structures[layers[i]];
      if (layers[i] && layers[i]->stack.empty()) continue;
      structure = base::mixed(structure, static_cast<uint64_t>(graph.tensors[i].op));
      if (layers[i])
        structure = base::mixed(structure, base::digest_of(layers[i]->stack + shape_name(catalog_, graph.tensors[i])));
    }
    return structures;
  }

  void add_split(const WholeGraph::Part& split) {
    const model::Graph& graph = catalog_.graphs[split.graph];
    const std::vector<std::optional<Layer>> layers = layers_of(catalog_, graph);
    const auto structures = structures_of(graph, layers);
    std::vector<size_t>& folded = folded_of_family_[graph.family];
    folded.assign(graph.node_count, SIZE_MAX);
    for (uint32_t i = 0; i < graph.node_count; ++i) {
      const model::Tensor& node = graph.tensors[i];
      if (!node.does_work()) continue;
      const size_t index = folded[i] = fold(node, layers[i], structures.at(layers[i]));
      folded_of_names_[names_of(graph, i)] = index;
      nodes[index].backends.insert(catalog_.strings[split.backend]);
      for (const uint32_t source : node.sources) {
        if (source != kNone) link(graph, folded, graph.producer_of(source), index);
      }
      // What is written into the KV cache is read back through the cache's own name.
      latest_of_name_[plain_name(catalog_.strings[node.name])] = index;
      if (node.view_source != kNone) latest_of_name_[plain_name(catalog_.strings[graph.root(node).name])] = index;
    }
  }

  // Nodes are twins if they are, each in its layer, the nth with that op and name.
  size_t fold(const model::Tensor& node, const std::optional<Layer>& layer, uint64_t structure) {
    std::string name = fold_layers(catalog_.strings[node.name]);
    if (is_unnamed(name)) name.clear();
    const std::string& op = catalog_.strings[node.op];
    const int nth = occurrences_[{layer, op, name}]++;
    const auto [entry, is_new] =
        known_.try_emplace({layer.has_value(), layer || name.empty() ? structure : 0, op, name, nth}, nodes.size());
    if (is_new) nodes.push_back({op, name, shape_name(catalog_, node), "", {}, {}, std::nullopt});
    nodes[entry->second].layers.insert(layer);
    return entry->second;
  }

  void link(const model::Graph& graph, const std::vector<size_t>& folded, uint32_t source, size_t child) {
    const std::string name = plain_name(catalog_.strings[graph.tensors[source].name]);
    if (is_weight(catalog_, graph, graph.tensors[source])) {
      nodes[child].weight = is_unnamed(name) ? shape_name(catalog_, graph.tensors[source]) : fold_layers(name);
    } else if (source < graph.node_count && folded[source] != SIZE_MAX) {
      nodes[child].parents.insert(folded[source]);
    } else if (const auto writer = latest_of_name_.find(name);
               writer != latest_of_name_.end() && writer->second != child) {
      nodes[child].parents.insert(writer->second);
    }
  }

  const model::Catalog& catalog_;
  std::map<std::tuple<std::optional<Layer>, std::string, std::string>, int> occurrences_;
  std::map<std::tuple<bool, uint64_t, std::string, std::string, int>, size_t> known_;
  std::map<std::string, size_t> latest_of_name_;
  std::map<uint32_t, std::vector<size_t>> folded_of_family_;
  std::map<Names, size_t> folded_of_names_;
};

// A fused group's time goes to its first node.
void add_times(const Profile& profile, uint32_t stage, Folder& folder) {
  const bool has_parts = std::ranges::any_of(profile.stages[stage].devices, &DeviceTime::is_in_tensor_split);
  for (const uint32_t index : profile.stages[stage].totals) {
    const OpTotal& total = profile.totals[index];
    const model::OpGroup& group = profile.group_of(total);
    const model::Graph& graph = profile.catalog.graphs[group.graph];
    const size_t head = folder.folded_of(graph, group.nodes.front(), has_parts);
    if (head == SIZE_MAX) continue;
    folder.nodes[head].total_ns += total.total_ns;
    for (const uint32_t node : group.nodes) {
      const size_t folded = folder.folded_of(graph, node, has_parts);
      if (folded == SIZE_MAX) continue;
      FoldedNode& member = folder.nodes[folded];
      member.runs += total.calls;
      if (node != group.nodes.front()) member.fused_into = head;
    }
  }
}

std::string id_of(size_t index) { return fmt::format("N{}", index); }

}  // namespace

Table graph_table(const Profile& profile) {
  Table table{"graph", "Graph", {}, {}, {}};
  table.columns = {{"id", "node"},
                   {"op", "op"},
                   {"name", "tensor", Unit::kText, 1},
                   {"repeats", "layers", Unit::kCount, 3},
                   {"parents", "parents"},
                   {"weight", "weight", Unit::kText, 5},
                   {"shape", "result", Unit::kText, 6},
                   {"backend", "backend", Unit::kText, 7},
                   {"runs", "runs", Unit::kCount, 4},
                   {"total_ns", "total", Unit::kTime},
                   {"share", "of phase", Unit::kShare, 2},
                   {"fused_into", "fused", Unit::kText, 2}};
  const std::vector<WholeGraph>& graphs = profile.whole_graphs;
  if (graphs.empty()) return table;
  const auto longest =
      std::ranges::max_element(graphs, {}, [&](const WholeGraph& it) { return profile.stages[it.stage].total_ns; });
  const Stage& stage = profile.stages[longest->stage];
  Folder folder(profile.catalog);
  for (const WholeGraph& graph : graphs) {
    if (graph.stage == longest->stage) folder.add_graph(graph);
  }
  add_times(profile, longest->stage, folder);

  table.title = "Graph of " + profile.stage_name(stage) + ", layers folded";
  table.rows_on_screen = 60;
  for (size_t i = 0; i < folder.nodes.size(); ++i) {
    const FoldedNode& node = folder.nodes[i];
    std::vector<std::string> parents;
    for (const size_t parent : node.parents) parents.push_back(id_of(parent));
    const bool timed = node.total_ns > 0;
    table.rows.push_back({id_of(i), node.op, text_or_unknown(node.name), whole(node.layers.size()),
                          fmt::format("{}", fmt::join(parents, " ")), text_or_unknown(node.weight), node.shape,
                          fmt::format("{}", fmt::join(node.backends, "+")), node.runs > 0 ? whole(node.runs) : Cell(),
                          timed ? whole(node.total_ns) : Cell(),
                          timed ? ratio(node.total_ns, static_cast<double>(stage.total_ns)) : Cell(),
                          node.fused_into ? Cell(id_of(*node.fused_into)) : Cell()});
  }
  return table;
}

}  // namespace opscope::analyze
