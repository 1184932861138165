#include "analyze/whole_graphs.h"

#include <set>

namespace opscope::analyze {

std::vector<WholeGraph> whole_graphs_of(const Profile& profile) {
  const model::Trace& trace = profile.trace;
  std::vector<WholeGraph> graphs;
  std::set<std::vector<uint32_t>> seen;
  for (size_t next = 0; next < trace.splits.size();) {
    const uint32_t parent = trace.spans[trace.splits[next].span].parent;
    WholeGraph whole{profile.stage_of_span(trace.splits[next].span), {}};
    std::vector<uint32_t> key = {whole.stage};
    for (; next < trace.splits.size() && trace.spans[trace.splits[next].span].parent == parent; ++next) {
      if (trace.splits[next].graph == model::kNone || trace.splits[next].graph == trace.declared.graph) continue;
      whole.splits.push_back(&trace.splits[next]);
      key.push_back(trace.splits[next].graph);
    }
    if (whole.stage != model::kNone && !whole.splits.empty() && seen.insert(std::move(key)).second)
      graphs.push_back(std::move(whole));
  }
  return graphs;
}

}  // namespace opscope::analyze
