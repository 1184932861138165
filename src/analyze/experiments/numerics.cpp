#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analyze/experiments/experiments.h"
#include "analyze/tables/tables.h"
#include "table/units.h"
#include "tensor/half.h"

namespace opscope::analyze {
namespace {

using model::MeasuredNode;
using tensor::kLargestHalf;

Columns value_columns() {
  return {{"min", "min", Unit::kValue, 1},
          {"max", "max", Unit::kValue, 1},
          {"fp16_headroom", "fp16 headroom", Unit::kValue},
          {"nans", "NaN", Unit::kCount},
          {"infinities", "Inf", Unit::kCount},
          {"masked", "masked", Unit::kCount, 4}};
}

Cells value_cells(const model::Values& it) {
  return {it.has_range() ? Cell(it.least) : Cell(),
          it.has_range() ? Cell(it.most) : Cell(),
          ratio(kLargestHalf, it.peak()),
          whole(it.nans),
          whole(it.infinities),
          whole(it.masked)};
}

std::string count_faults(const model::Values& it) {
  std::vector<std::string> parts;
  if (it.nans > 0) parts.push_back(format_count(it.nans) + " NaN");
  if (it.infinities > 0) parts.push_back(format_count(it.infinities) + " Inf");
  return list_names(parts);
}

std::string shape_text(const model::Values& values) {
  size_t rank = 4;
  while (rank > 1 && values.shape[rank - 1] == 1) --rank;
  return fmt::format("[{}]", fmt::join(values.shape.begin(), values.shape.begin() + rank, ","));
}

void add_first_fault(const model::Experiments& found, Report& report) {
  Table inputs{"first_non_finite",
               "The first op with a value that is not finite",
               Columns{{"role", "role"},
                       {"name", "tensor"},
                       {"op", "", Unit::kText, Column::kDataOnly},
                       {"backend", "", Unit::kText, Column::kDataOnly},
                       {"graph", "", Unit::kCount, Column::kDataOnly},
                       {"shape", "shape", Unit::kText, 2}} +
                   value_columns(),
               {},
               {}};
  if (found.first_fault) {
    const model::NodeResult& fault = *found.first_fault;
    const MeasuredNode& node = found.nodes[fault.node];
    inputs.rows.push_back(
        Cells{"result", node.name, node.op, node.backend, whole(fault.graph), node.type + shape_text(fault.values)} +
        value_cells(fault.values));
    std::string cause = "Its inputs are finite, so the op itself overflowed, or divided by zero.";
    for (const model::FaultInput& input : found.fault_inputs) {
      const Cells which = {input.is_weight ? "weight" : "input",
                           input.name,
                           {},
                           {},
                           {},
                           input.type + (input.values ? shape_text(*input.values) : "")};
      inputs.rows.push_back(which + (input.values ? value_cells(*input.values) : Cells(value_columns().size())));
      if (!input.values) {
        cause = fmt::format("Its input {} could not be read.", input.name);
      } else if (input.values->non_finite() > 0) {
        cause = fmt::format("Its {} {} holds {}, so {}.", input.is_weight ? "weight" : "input", input.name,
                            count_faults(*input.values),
                            input.is_weight ? "the model file is damaged or was badly converted"
                                            : "the program put that there, outside any graph");
      }
    }
    report.findings.push_back(
        {"non-finite",
         fmt::format("The first value that is not finite comes from {} on {}, in graph {}: {} among {} values.",
                     describe_node(node), node.backend, fault.graph, count_faults(fault.values),
                     format_count(fault.values.count)),
         found.fault_inputs.empty() ? "" : cause});
  }
  report.tables.push_back(std::move(inputs));
}

void add_overflows(const model::Experiments& found, Report& report) {
  struct Peaks {
    double result = 0;
    double activation = 0;
    double largest() const { return std::max(result, activation); }
  };
  std::map<std::string, Peaks> peaks;
  for (const MeasuredNode& node : found.nodes) {
    if (!node.is_product || node.weight.empty()) continue;
    Peaks& its = peaks[node.weight];
    its = {std::max(its.result, node.largest_result), std::max(its.activation, node.largest_activation)};
  }
  Table table{"fp16_overflows",
              "Weights whose products do not fit fp16",
              {{"weight", "weight"},
               {"largest_activation", "largest activation", Unit::kValue},
               {"largest_result", "largest result", Unit::kValue}},
              {},
              {},
              10};
  std::vector<std::string> names;
  for (const auto* entry : largest_first(peaks, [](const Peaks& it) { return it.largest(); })) {
    if (entry->second.largest() <= kLargestHalf) break;
    names.push_back(entry->first);
    table.rows.push_back({entry->first, entry->second.activation, entry->second.result});
  }
  if (!names.empty()) {
    report.findings.push_back(
        {"fp16-overflow",
         fmt::format(
             "Products with {} exceed fp16's limit of 65,504, and would overflow on a GPU that computes in fp16.",
             list_names(names)),
         "Keep these products in f32. For 4-bit weights other than experts, --q4-routes may find a cheaper remedy."});
  }
  report.tables.push_back(std::move(table));
}

}  // namespace

void add_numerics(const Profile& profile, Report& report) {
  const model::Experiments& found = profile.catalog.experiments;
  std::vector<const MeasuredNode*> nodes;
  for (const MeasuredNode& node : found.nodes) {
    const auto matches = [&](const std::string& text) { return matches_pattern(text, profile.filter.name); };
    if ((matches(node.name) || matches(node.op) || matches(node.weight)) &&
        matches_pattern(node.backend, profile.filter.backend))
      nodes.push_back(&node);
  }
  // Those that are not finite come first, and in the order in which that spread.
  std::ranges::stable_sort(nodes, std::greater(), [](const MeasuredNode* node) {
    return node->values.non_finite() > 0 ? INFINITY : node->values.peak();
  });
  Table table{"numerics",
              "Values by tensor, least headroom first",
              Columns{{"name", "tensor"},
                      {"op", "op"},
                      {"weight", "weight", Unit::kText, 3},
                      {"backend", "backend", Unit::kText, 5},
                      {"type", "type", Unit::kText, 6},
                      {"calls", "calls", Unit::kCount, 6}} +
                  value_columns(),
              {},
              {"Headroom is 65,504 over the largest magnitude. Masked values are an attention mask's intended -Inf."},
              10};
  for (const MeasuredNode* node : nodes) {
    table.rows.push_back(
        Cells{node->name, node->op, text_or_unknown(node->weight), node->backend, node->type, node->runs} +
        value_cells(node->values));
  }
  add_first_fault(found, report);
  add_overflows(found, report);
  report.tables.push_back(std::move(table));
  const bool saw_every_graph = !profile.catalog.run.has_caveat(model::Caveat::Kind::kNote, "not-stepped");
  if (!found.nodes.empty() && report.findings.empty() && saw_every_graph)
    report.heading.emplace_back("Every value is finite, and every product with a weight fits fp16.");
}

}  // namespace opscope::analyze
