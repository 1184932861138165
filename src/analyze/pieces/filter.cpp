#include "analyze/pieces/filter.h"

#include <algorithm>

#include "analyze/naming/names.h"
#include "base/text.h"
#include "os/files.h"

namespace opscope::analyze {

bool matches_pattern(std::string_view text, std::string_view pattern) {
  if (pattern.find_first_of("*?") == std::string_view::npos) {
    return base::lower_case(text).find(base::lower_case(pattern)) != std::string::npos;
  }
  return os::matches_glob(base::lower_case(text), base::lower_case(pattern));
}

bool Filter::admits(const Step& step, const Timeline& timeline) const {
  if (!stages.empty()) {
    const auto chosen = stages.find({timeline.number_of(step.context), step.phase});
    const int64_t depth = step.depth.value_or(0);
    if (chosen == stages.end() || depth < chosen->second.first || depth > chosen->second.last) return false;
  }
  return (phases.empty() || std::ranges::count(phases, step.phase) > 0 ||
          std::ranges::count(phases, timeline.main_step_of(step).phase) > 0 ||
          (step.marked && std::ranges::count(phases, *step.marked) > 0)) &&
         (contexts.empty() || std::ranges::count(contexts, timeline.number_of(step.context)) > 0) &&
         step.start_ns < until_ns && step.end_ns >= from_ns;
}

bool Filter::admits(const model::Catalog& catalog, const model::OpGroup& group) const {
  if (!matches_pattern(catalog.strings[group.backend], backend)) return false;
  if (name.empty() || matches_pattern(op_name(catalog, group), name) ||
      matches_pattern(weight_name(catalog, group), name)) {
    return true;
  }
  const model::Graph& graph = catalog.graphs[group.graph];
  return std::ranges::any_of(group.nodes, [&](uint32_t index) {
    const model::Tensor& node = graph.tensors[index];
    const model::Tensor* matrix = stored_operand(catalog, graph, node);
    return matches_pattern(catalog.strings[node.name], name) ||
           (matrix && matches_pattern(plain_name(catalog.strings[matrix->name]), name));
  });
}

bool Filter::admits(const model::Catalog& catalog, const model::Copy& copy) const {
  return matches_pattern(catalog.strings[copy.backend], backend) &&
         (matches_pattern(copy_name(copy.direction), name) || matches_pattern(catalog.strings[copy.tensor], name));
}

}  // namespace opscope::analyze
