#include "analyze/diff/matching.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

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
    const Layer* layer = profile.layer_of(group);
    return {layer ? layer->title() : name_outside_layers(catalog, group), ""};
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
  if (const model::Tensor* matrix = stored_operand(catalog, catalog.graphs[group.graph], node))
    detail += " " + catalog.strings[matrix->type];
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

// For each of the stage's totals, the fastest call of its twins, or 0 if all of those may have been interrupted.
std::vector<double> fastest_calls_ns(const Profile& profile, const Stage& stage) {
  constexpr int64_t kLeastCalls = 32;
  struct Twins {
    int64_t calls = 0;
    int64_t least_ns = INT64_MAX;
  };
  std::map<std::string, Twins> of_work;
  std::vector<const Twins*> of_total;
  for (const uint32_t index : stage.totals) {
    const OpTotal& total = profile.totals[index];
    const model::OpGroup& group = profile.group_of(total);
    Twins& twins = of_work[op_name(profile.catalog, group) + shape_name(profile.catalog, group)];
    twins = {twins.calls + total.samples, std::min(twins.least_ns, total.least_ns)};
    of_total.push_back(&twins);
  }
  std::vector<double> fastest_ns;
  for (const Twins* twins : of_total)
    fastest_ns.push_back(twins->calls < kLeastCalls ? 0 : static_cast<double>(twins->least_ns));
  return fastest_ns;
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
  const std::vector<double> fastest_ns = fastest_calls_ns(profile, stage);
  double all_fastest_ns = 0;
  for (size_t place = 0; place < stage.totals.size(); ++place) {
    const OpTotal& total = profile.totals[stage.totals[place]];
    const model::OpGroup& group = profile.group_of(total);
    Label label;
    for (const uint32_t node : group.nodes) label.push_back(role_of(profile, group, node, key));
    if (key == "layer") label.resize(1);
    add(label, total.total_ns - total.compile_ns, profile.median_over_mean(total));
    if (total.compile_ns > 0) add({{"(compiling)", ""}}, total.compile_ns);
    measures[label].is_op = true;
    measures[label].fastest_ns_per_token += fastest_ns[place] * total.calls / tokens;
    all_fastest_ns += fastest_ns[place] * total.calls;
    measures[label].details.insert(detail_of(catalog, group, key));
  }
  for (const uint32_t index : stage.copies)
    add({{copy_name(profile.copies[index].copy.direction), ""}}, profile.copies[index].total_ns);
  if (profile.filter.picks_rows()) return measures;
  if (stage.drafting_ns > 0) {
    // The draft model's ops are taken to have been disturbed as much as the main model's.
    const Label drafting = {{"(drafting)", ""}};
    add(drafting, static_cast<double>(stage.drafting_ns));
    measures[drafting].fastest_ns_per_token =
        measures[drafting].ns_per_token * all_fastest_ns / std::max(stage.op_ns, 1.0);
  }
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
