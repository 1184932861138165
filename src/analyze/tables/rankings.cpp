#include "analyze/tables/rankings.h"

#include <fmt/format.h>

#include <algorithm>
#include <queue>

#include "analyze/naming/names.h"
#include "analyze/tables/grouping.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {

Table top_ops_table(const Profile& profile, size_t count) {
  Table table = rows_table(profile, grouping_named("op"));
  std::erase_if(table.rows, [&](const Cells& row) { return table.get<std::string>(row, "kind") == "other"; });
  table.rows.resize(std::min(table.rows.size(), count));
  table.key = "top_ops";
  table.title = fmt::format("The {} ops with the most time", table.rows.size());
  return table;
}

Table longest_runs_table(const Profile& profile, size_t count) {
  std::vector<LongRun> longest = profile.longest_runs;
  for (const OpTotal& total : profile.totals) {
    if (!total.tally) continue;
    std::vector<int64_t> runs_ns = total.tally->each_ns;
    if (total.tally->most_ns) runs_ns.push_back(*total.tally->most_ns);
    std::ranges::sort(runs_ns, std::greater());
    runs_ns.resize(std::min(runs_ns.size(), count));
    for (const int64_t ns : runs_ns) longest.push_back(run_of_op(profile.catalog, profile.group_of(total), ns));
  }
  keep_longest(longest, count);
  Table table{"top_kernels", fmt::format("The {} longest single runs", longest.size()), {}, {}, {}};
  table.columns = {{"name", "op"},
                   {"kernel", "kernel", Unit::kText, 1},
                   {"backend", "backend", Unit::kText, 4},
                   {"tensor", "tensor", Unit::kText, 2},
                   {"shape", "shape", Unit::kText, 3},
                   {"start_ns", "at", Unit::kTime, 5},
                   {"duration_ns", "time", Unit::kTime}};
  for (const LongRun& run : longest) {
    table.rows.push_back({run.name, text_or_unknown(run.kernel), text_or_unknown(run.backend), run.tensor,
                          text_or_unknown(run.shape), run.start_ns ? Cell(*run.start_ns) : Cell(), run.duration_ns});
  }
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
  const model::Catalog& catalog = profile.catalog;
  std::map<std::pair<std::string, std::string>, Sum> sums;
  for (const OpTotal& total : profile.totals) {
    const double bytes = total.result_bytes;
    if (bytes <= 0 || (total.tally && total.tally->is_copy)) continue;
    Sum& sum = sums[{op_name(catalog, profile.group_of(total)), catalog.strings[profile.group_of(total).backend]}];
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
