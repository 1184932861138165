#include "analyze/diff/matching.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "analyze/naming/names.h"
#include "analyze/tables/remainders.h"

namespace opscope::analyze {
namespace {

// Names and indices differ from build to build, but the weights' names are the model file's.
std::string nearest_weight(const model::Catalog& catalog, const model::Graph& graph, uint32_t index) {
  constexpr int kGenerations = 12;
  for (int generation = 0; generation < kGenerations && index < graph.node_count; ++generation) {
    const model::Tensor& node = graph.tensors[index];
    uint32_t latest = model::kNone;
    for (const uint32_t source : node.sources) {
      if (source == model::kNone) continue;
      if (is_weight(catalog, graph, graph.tensors[source])) {
        std::string name = plain_name(catalog.strings[graph.root(graph.tensors[source]).name]);
        return (generation == 0 ? "" : "after ") + name.substr(0, name.rfind(".weight"));
      }
      const uint32_t parent = graph.producer_of(source);
      if (parent < index && (latest == model::kNone || parent > latest)) latest = parent;
    }
    index = latest;
  }
  return "";
}

std::string without_types(std::string shapes) {
  for (size_t open = 0; (open = shapes.find('[', open)) != std::string::npos; ++open) {
    const size_t start = shapes.rfind(' ', open) + 1;
    shapes.erase(start, open - start);
    open = start;
  }
  return shapes;
}

Role role_of(const Profile& profile, const model::OpGroup& group, uint32_t index, std::string_view key) {
  const model::Catalog& catalog = profile.catalog;
  const model::Graph& graph = catalog.graphs[group.graph];
  const model::Tensor& node = graph.tensors[index];
  const model::OpGroup alone{group.graph, group.backend, {index}, {}};
  const std::string& op = catalog.strings[node.op];
  if (key == "layer") {
    const std::optional<int> layer = profile.layer_of(group);
    return {layer ? fmt::format("layer {}", *layer) : "(no layer)", ""};
  }
  if (key == "shape") return {op, without_types(shape_name(catalog, alone))};
  if (is_attention(catalog, graph, node) && key != "tensor") return {op, op == "MUL_MAT" ? "(attention)" : ""};
  if (key == "tensor") return {op, nearest_weight(catalog, graph, index)};
  return {op, key == "op" ? "" : weight_name(catalog, alone)};
}

std::string detail_of(const model::Catalog& catalog, const model::OpGroup& group, std::string_view key) {
  std::string detail = catalog.strings[group.backend];
  if ((key == "shape" || key == "kernel") && !group.kernels.empty()) return kernel_names(catalog, group);
  const model::Tensor& node = main_node(catalog, group);
  const model::Tensor* matrix = catalog.graphs[group.graph].source(node, 0);
  if (matrix && is_matrix_product(catalog, node)) detail += " " + catalog.strings[matrix->type];
  if (group.nodes.size() > 1 && key != "layer") detail += " fused";
  return detail;
}

std::string name_of(const Label& roles) {
  std::vector<std::string> ops;
  std::vector<std::string> places;
  for (const Role& role : roles) {
    ops.push_back(role.op);
    if (!role.place.empty() && (places.empty() || (!role.place.starts_with("after") && !role.place.starts_with('['))))
      places.push_back(role.place);
  }
  return fmt::format("{}{}{}", fmt::join(ops, "+"), places.empty() ? "" : " ", fmt::join(places, "+"));
}

// Its median call against its mean one. It is 1 where calls were not timed one by one, and where they have no shape or
// several: those may differ in size, so their median says nothing of their sum.
double median_over_mean(const Profile& profile, const OpTotal& total) {
  const model::OpGroup& group = profile.group_of(total);
  if (!total.cost || total.sampled_ns == 0 || group.stated_work ||
      profile.catalog.graphs[group.graph].has_varying_shapes)
    return 1;
  return total.durations_ns.median() * static_cast<double>(total.samples) / static_cast<double>(total.sampled_ns);
}

Measures measure(const Profile& profile, const Stage& stage, std::string_view key) {
  const model::Catalog& catalog = profile.catalog;
  const double tokens = stage.units();
  Measures measures;
  if (tokens == 0) return measures;
  const auto add = [&](const Label& label, double ns, double undisturbed_share = 1) {
    Measure& sum = measures[label];
    sum.ns_per_token += ns / tokens;
    sum.undisturbed_ns_per_token += undisturbed_share * ns / tokens;
  };
  for (const uint32_t index : stage.totals) {
    const OpTotal& total = profile.totals[index];
    const model::OpGroup& group = profile.group_of(total);
    Label label;
    for (const uint32_t node : group.nodes) label.push_back(role_of(profile, group, node, key));
    if (key == "layer") label.resize(1);
    add(label, total.total_ns - total.compile_ns, median_over_mean(profile, total));
    if (total.compile_ns > 0) add({{"(compiling)", ""}}, total.compile_ns);
    measures[label].details.insert(detail_of(catalog, group, key));
  }
  for (const uint32_t index : stage.copies)
    add({{copy_name(profile.copies[index].copy.direction), ""}}, profile.copies[index].total_ns);
  if (profile.filter.picks_rows()) return measures;
  if (stage.drafting_ns > 0) add({{"(drafting)", ""}}, static_cast<double>(stage.drafting_ns));
  for (const Remainder& remainder : remainders_of(profile, stage)) add({{remainder.name, ""}}, remainder.ns);
  return measures;
}

}  // namespace

std::vector<Measures> measure_stages(const Profile& profile, std::string_view key) {
  std::vector<Measures> all;
  for (const Stage& stage : profile.stages) all.push_back(measure(profile, stage, key));
  return all;
}

std::map<Label, std::string> match_labels(const std::set<Label>& a, const std::set<Label>& b) {
  std::set<Label> all = a;
  all.insert(b.begin(), b.end());
  const auto is_shared_fusion = [&](const Label& label) {
    return label.size() > 1 && a.contains(label) && b.contains(label);
  };

  // Fusions that have a role in common run together into one row. Longer ones go first, to name it in their order.
  std::vector<Label> unshared;
  std::ranges::copy_if(all, std::back_inserter(unshared), std::not_fn(is_shared_fusion));
  std::ranges::stable_sort(unshared, std::greater(), &Label::size);
  std::vector<Label> rows;
  std::map<Role, size_t> row_of_role;
  for (const Label& label : unshared) {
    const auto joined = std::ranges::find_if(label, [&](const Role& role) { return row_of_role.contains(role); });
    const size_t row = joined == label.end() ? rows.size() : row_of_role[*joined];
    rows.resize(std::max(rows.size(), row + 1));
    for (const Role& role : label) {
      const auto known = row_of_role.find(role);
      if (known != row_of_role.end() && known->second == row) continue;
      for (const Role& member : known == row_of_role.end() ? Label{role} : std::exchange(rows[known->second], {})) {
        rows[row].push_back(member);
        row_of_role[member] = row;
      }
    }
  }
  std::map<Label, std::string> names;
  for (const Label& label : all)
    names[label] = name_of(is_shared_fusion(label) ? label : rows[row_of_role.at(label.front())]);
  return names;
}

}  // namespace opscope::analyze
