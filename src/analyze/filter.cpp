#include "analyze/filter.h"

#include <algorithm>

#include "analyze/names.h"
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
          (step.marked && std::ranges::count(phases, *step.marked) > 0)) &&
         (contexts.empty() || std::ranges::count(contexts, timeline.number_of(step.context)) > 0) &&
         step.start_ns < to_ns && step.end_ns >= from_ns;
}

bool Filter::admits(const model::Trace& trace, const model::OpGroup& group) const {
  if (!matches_pattern(trace.strings[group.backend], backend)) return false;
  if (name.empty() || matches_pattern(op_name(trace, group), name) ||
      matches_pattern(weight_name(trace, group), name)) {
    return true;
  }
  const model::Graph& graph = trace.graphs[group.graph];
  return std::ranges::any_of(group.nodes, [&](uint32_t index) {
    const model::Tensor& node = graph.tensors[index];
    const model::Tensor* matrix = is_matrix_product(trace, node) ? graph.source(node, 0) : nullptr;
    return matches_pattern(trace.strings[node.name], name) ||
           (matrix && matches_pattern(plain_name(trace.strings[matrix->name]), name));
  });
}

bool Filter::admits(const model::Trace& trace, const model::Copy& copy) const {
  return matches_pattern(trace.strings[copy.backend], backend) &&
         (matches_pattern(copy_name(copy.direction), name) || matches_pattern(trace.strings[copy.tensor], name));
}

}  // namespace opscope::analyze
