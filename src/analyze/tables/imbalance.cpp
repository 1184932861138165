// How unevenly each op's work is divided among the CPU's threads, and the time that even shares would save.
#include "analyze/tables/row_set.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {

Table imbalance_table(const Profile& profile) {
  struct Sum {
    ThreadBalance balance;
    double total_ns = 0;

    double lost_ns() const {
      return balance.op_ns > 0 ? total_ns * std::min((balance.most_work_ns - balance.mean_work_ns) / balance.op_ns, 1.0)
                               : 0;
    }
  };
  std::map<std::tuple<uint32_t, std::string, std::string, uint32_t>, Sum> sums;  // by stage, op, weight and threads
  for (const OpTotal& total : profile.totals) {
    if (total.on_device || total.threads < 2 || !profile.has_rates(profile.stages[total.stage])) continue;
    const model::OpGroup& group = profile.group_of(total);
    Sum& sum = sums[{total.stage, op_name(profile.catalog, group), weight_name(profile.catalog, group), total.threads}];
    sum.balance.add(total.balance);
    sum.total_ns += total.total_ns;
  }
  Table table{"imbalance", "Imbalance between threads", {}, {}, {}, 10};
  table.columns = Columns{{"name", "op"}, {"weight", "weight", Unit::kText, 1}} + stage_columns(profile) +
                  Columns{{"threads", "threads", Unit::kCount, 5},
                          {"timed_calls", "timed calls", Unit::kCount, 6},
                          {"total_ns", "total", Unit::kTime, 4},
                          {"mean_work_ns", "mean thread", Unit::kTime, 2},
                          {"most_work_ns", "busiest", Unit::kTime, 2},
                          {"imbalance", "imbalance", Unit::kChange},
                          {"lost_ns", "lost", Unit::kTime},
                          share_column(profile.rows_ns, 3)};
  for (const auto* entry : largest_first(sums, [](const Sum& sum) { return sum.lost_ns(); })) {
    const auto& [stage, op, weight, threads] = entry->first;
    const Sum& sum = entry->second;
    const auto& [calls, op_ns, mean_work_ns, most_work_ns] = sum.balance;
    if (calls == 0) continue;
    table.rows.push_back(Cells{op, text_or_unknown(weight)} + stage_cells(profile, profile.stages[stage]) +
                         Cells{whole(threads), whole(calls), whole(sum.total_ns), whole(mean_work_ns / calls),
                               whole(most_work_ns / calls), ratio(most_work_ns - mean_work_ns, mean_work_ns),
                               whole(sum.lost_ns()), ratio(sum.lost_ns(), profile.rows_ns)});
  }
  if (table.rows.empty()) return table;
  table.notes.emplace_back(
      "Imbalance is how much longer a call's busiest thread worked than its mean thread. Lost is the time that even "
      "shares would save in all calls.");
  return table;
}

}  // namespace opscope::analyze
