#include <fmt/format.h>

#include "analyze/experiments/experiments.h"
#include "analyze/tables/tables.h"
#include "base/error.h"
#include "table/units.h"

namespace opscope::analyze {
namespace {

using model::NodeResult;

// Infinite if they differ in what is not finite.
double difference_of(const NodeResult& a, const NodeResult& b) {
  if (a.values.nans != b.values.nans || a.values.infinities != b.values.infinities) return INFINITY;
  double squares = 0;
  for (size_t i = 0; i < a.sketch.size(); ++i) squares += std::pow(static_cast<double>(a.sketch[i]) - b.sketch[i], 2);
  return squares == 0 ? 0 : std::isfinite(squares) ? std::sqrt(squares) / std::max(a.norm, b.norm) : INFINITY;
}

struct Pair {
  const NodeResult* a;
  const NodeResult* b;
  double difference;
};

std::vector<Pair> pair_results(const model::Experiments& a, const model::Experiments& b) {
  std::map<std::pair<uint32_t, uint64_t>, const NodeResult*> of_b;
  for (const NodeResult& result : b.early_results) of_b[{result.graph, b.nodes[result.node].identity}] = &result;
  std::vector<Pair> pairs;
  for (const NodeResult& result : a.early_results) {
    const auto other = of_b.find({result.graph, a.nodes[result.node].identity});
    if (other != of_b.end() && other->second->values.shape == result.values.shape)
      pairs.push_back({&result, other->second, difference_of(result, *other->second)});
  }
  return pairs;
}

}  // namespace

Divergence divergence_report(const model::Catalog& a, const model::Catalog& b, const Filter& filter, double tolerance) {
  if (!filter.phases.empty() || !filter.contexts.empty() || filter.limits_time())
    throw base::usage_error(
        "the values of the first graphs are compared, so only --name and --backend can pick among them");
  std::vector<Pair> pairs = pair_results(a.experiments, b.experiments);
  if (pairs.empty())
    throw base::usage_error("the captures have no tensor in common; record both with the same model and input");
  std::erase_if(pairs, [&](const Pair& pair) {
    const model::MeasuredNode& node = a.experiments.nodes[pair.a->node];
    return !matches_pattern(node.backend, filter.backend) ||
           !(matches_pattern(node.name, filter.name) || matches_pattern(node.op, filter.name) ||
             matches_pattern(node.weight, filter.name));
  });
  if (pairs.empty()) throw base::usage_error("nothing in these captures matches the filters");
  const auto where = [&](const Pair& pair) {
    return fmt::format("{} in graph {}", describe_node(a.experiments.nodes[pair.a->node]), pair.a->graph);
  };
  Table table{
      "divergence",
      "Where the difference grows",
      {{"graph", "graph", Unit::kCount},
       {"name", "tensor"},
       {"op", "op"},
       {"weight", "weight", Unit::kText, 2},
       {"a_backend", "A on", Unit::kText, 3},
       {"b_backend", "B on", Unit::kText, 3},
       {"difference", "difference", Unit::kValue},
       {"a_non_finite", "A not finite", Unit::kCount, 1},
       {"b_non_finite", "B not finite", Unit::kCount, 1}},
      {},
      {"Each row at least doubles the difference, or is the first past the tolerance. Differences are relative, "
       "and estimated from 32 sums of each tensor: to within about a quarter."},
      20};
  double largest = 0;
  double listed = 0;
  const Pair* first = nullptr;
  const Pair* parting = nullptr;
  for (const Pair& pair : pairs) {
    if (!first && pair.difference > 0) first = &pair;
    if (!parting && pair.difference > tolerance) parting = &pair;
    largest = std::max(largest, pair.difference);
    if (parting != &pair && !(pair.difference > 2 * listed)) continue;
    listed = pair.difference;
    const model::MeasuredNode& node = a.experiments.nodes[pair.a->node];
    table.rows.push_back({whole(pair.a->graph), node.name, node.op, text_or_unknown(node.weight), node.backend,
                          b.experiments.nodes[pair.b->node].backend, ratio(pair.difference, 1),
                          whole(pair.a->values.non_finite()), whole(pair.b->values.non_finite())});
  }
  Report report;
  const std::string compared =
      fmt::format("Compared {} of A's {} results in the first {} graphs", format_count(pairs.size()),
                  format_count(a.experiments.early_results.size()), pairs.back().a->graph);
  report.heading = {compared + (!first    ? ": all are the same."
                                : parting ? "."
                                          : fmt::format(": none differs by more than {:.2g}.", largest))};
  // A tensor may differ by design while the outputs agree, as does a KV cache that is rotated before it is quantised.
  if (parting && std::isfinite(pairs.back().difference)) {
    report.heading.push_back(fmt::format("The last of them, {}, differs by {}.", where(pairs.back()),
                                         format_share(pairs.back().difference)));
  }
  if (parting && !filter.picks_rows() && (parting == pairs.data() || parting[-1].a->graph != parting->a->graph)) {
    report.notes.push_back({"other-input",
                            "They part at the start of a graph, so the runs may have had other input. "
                            "Give both the same prompt, batch sizes and warm-up, and --temp 0."});
  }
  if (parting) {
    report.findings.push_back(
        {"diverges",
         fmt::format("The runs part ways at {}, {}.", where(*parting),
                     std::isfinite(parting->difference) ? "by " + format_share(parting->difference)
                                                        : "where only one is finite"),
         (first == parting ? "All that was compared before it is the same."
                           : "The first difference of any size is at " + where(*first) + ".") +
             " Use --dump and `opscope compare` to see the values."});
  }
  report.summary = {
      {"compared_results", whole(pairs.size())}, {"tolerance", Cell(tolerance)}, {"diverges", parting != nullptr}};
  report.tables = {table};
  report.main_table = table.key;
  return {report, largest};
}

}  // namespace opscope::analyze
