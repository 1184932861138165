#include "analyze/tables/rankings.h"

#include <fmt/core.h>

#include <algorithm>
#include <queue>

#include "analyze/names.h"
#include "analyze/tables/grouping.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {

std::optional<double> result_bytes_of(const model::Trace& trace, uint32_t group) {
  if (const auto stated = trace.imported.result_bytes.find(group); stated != trace.imported.result_bytes.end())
    return stated->second;
  const model::Tensor& result = trace.graphs[trace.groups[group].graph].tensors[trace.groups[group].nodes.back()];
  return result.shape_unknown || result.bytes() == 0 ? std::nullopt : std::optional(result.bytes());
}

Table top_ops_table(const Profile& profile, size_t count) {
  Table table = rows_table(profile, grouping_named("op"));
  std::erase_if(table.rows, [&](const Cells& row) { return table.get<std::string>(row, "kind") == "other"; });
  table.rows.resize(std::min(table.rows.size(), count));
  table.key = "top_ops";
  table.title = fmt::format("The {} ops with the most time", table.rows.size());
  return table;
}

Table longest_runs_table(const Profile& profile, size_t count) {
  const model::Trace& trace = profile.trace;
  struct Run {
    int64_t duration_ns;
    std::optional<int64_t> start_ns;
    uint32_t group;
    const model::Span* detail;  // a kernel or a copy

    bool operator<(const Run& other) const { return duration_ns > other.duration_ns; }
  };
  std::priority_queue<Run> longest;
  const auto offer = [&](const Run& run) {
    if (longest.size() == count && (count == 0 || !(run < longest.top()))) return;
    longest.push(run);
    if (longest.size() > count) longest.pop();
  };
  const bool host_only_launches = trace.imported && !trace.kernel_runs.empty();
  profile.for_each_op([&](uint32_t /*total*/, const model::Span& op, Weight /*weight*/, const model::Split& /*split*/) {
    const auto kernels = std::ranges::equal_range(trace.kernel_runs, static_cast<uint32_t>(&op - trace.ops.data()), {},
                                                  &model::Span::parent);
    for (const model::Span& kernel : kernels) offer({kernel.duration_ns, kernel.start_ns, op.subject, &kernel});
    if (kernels.empty() && !host_only_launches) offer({op.duration_ns, op.start_ns, op.subject, nullptr});
  });
  for (const uint32_t index : profile.copy_spans)
    offer({trace.spans[index].duration_ns, trace.spans[index].start_ns, model::kNone, &trace.spans[index]});
  for (const OpTotal& total : profile.totals) {
    if (!total.tally) continue;
    for (const int64_t ns : total.tally->each_ns) offer({ns, std::nullopt, total.group, nullptr});
    if (total.tally->most_ns) offer({*total.tally->most_ns, std::nullopt, total.group, nullptr});
  }

  Table table{"top_kernels", fmt::format("The {} longest single runs", longest.size()), {}, {}, {}};
  table.columns = {{"name", "op"},
                   {"kernel", "kernel", Unit::kText, 1},
                   {"backend", "backend", Unit::kText, 4},
                   {"tensor", "tensor", Unit::kText, 2},
                   {"shape", "shape", Unit::kText, 3},
                   {"start_ns", "at", Unit::kTime, 5},
                   {"duration_ns", "time", Unit::kTime}};
  for (; !longest.empty(); longest.pop()) {
    const Run& run = longest.top();
    const Cells times = {run.start_ns ? Cell(*run.start_ns) : Cell(), run.duration_ns};
    if (run.group == model::kNone) {
      const model::Copy& copy = trace.copies[run.detail->subject];
      table.rows.push_back(
          Cells{copy_name(copy.direction), {}, trace.strings[copy.backend], trace.strings[copy.tensor], {}} + times);
      continue;
    }
    const model::OpGroup& group = trace.groups[run.group];
    const std::string kernel =
        run.detail ? trace.strings[trace.kernels[run.detail->subject].name] : kernel_names(trace, group);
    table.rows.push_back(Cells{op_name(trace, group), text_or_unknown(kernel),
                               text_or_unknown(trace.strings[group.backend]), tensor_name(trace, group),
                               shape_name(trace, group)} +
                         times);
  }
  std::ranges::reverse(table.rows);
  table.explains_absence = true;
  if (table.rows.empty()) table.notes.emplace_back("The file does not time single runs.");
  return table;
}

Table inefficiency_table(const Profile& profile) {
  struct Sum {
    double calls = 0;
    double total_ns = 0;
    double bytes = 0;
  };
  const model::Trace& trace = profile.trace;
  std::map<std::pair<std::string, std::string>, Sum> sums;
  for (const OpTotal& total : profile.totals) {
    const double bytes = result_bytes_of(trace, total.group).value_or(0) * total.calls;
    if (bytes <= 0 || (total.tally && total.tally->is_copy)) continue;
    Sum& sum = sums[{op_name(trace, profile.group_of(total)), trace.strings[profile.group_of(total).backend]}];
    sum = {sum.calls + total.calls, sum.total_ns + total.total_ns, sum.bytes + bytes};
  }
  Table table{"inefficiency", "Time for each byte of the result", {}, {}, {}, 10};
  table.columns = {{"name", "op"},
                   {"backend", "backend", Unit::kText, 2},
                   {"ns_per_byte", "ns/byte", Unit::kNumber},
                   {"calls", "calls", Unit::kCount, 3},
                   {"total_ns", "total", Unit::kTime},
                   {"result_bytes", "results", Unit::kBytes, 1}};
  for (const auto* entry : largest_first(sums, [](const Sum& sum) { return sum.total_ns / sum.bytes; })) {
    const auto& [key, sum] = *entry;
    table.rows.push_back({key.first, key.second, ratio(sum.total_ns, sum.bytes), whole(sum.calls), whole(sum.total_ns),
                          whole(sum.bytes)});
  }
  table.explains_absence = true;
  table.notes.emplace_back(table.rows.empty()
                               ? "The file does not give the size of any result."
                               : "This leaves out what an op reads and computes. --compute counts those too.");
  return table;
}

}  // namespace opscope::analyze
