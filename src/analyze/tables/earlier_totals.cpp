#include "analyze/tables/earlier_totals.h"

#include "analyze/tables/grouping.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {

std::vector<model::EarlierTotal> totals_of(const Profile& profile) {
  std::vector<model::EarlierTotal> totals = profile.catalog.run.earlier_totals;
  const auto add = [&](const model::EarlierTotal& added) {
    const auto known = std::ranges::find(totals, added.key(), &model::EarlierTotal::key);
    if (known == totals.end()) return totals.push_back(added);
    known->count += added.count;
    known->tokens += added.tokens;
    known->total_ns += added.total_ns;
  };
  const auto requests = std::ssize(profile.requests.kept);
  if (requests > 0) add({"requests", "requests", "", requests});
  for (const Stage& stage : profile.stages)
    add({"phase", stage.phase.name(), "", stage.graphs, stage.tokens.value_or(0), stage.total_ns});
  const Table rows = rows_table(profile, grouping_named("op"));
  for (const Cells& row : rows.rows) {
    const auto text = [&](std::string_view key) { return rows.get<std::string>(row, key).value_or(""); };
    const auto number = [&](std::string_view key) { return rows.get<int64_t>(row, key).value_or(0); };
    add({text("kind"), text("name"), text("backend"), number("calls"), 0, number("total_ns")});
  }
  return totals;
}

std::vector<model::EarlierTotal> difference(std::vector<model::EarlierTotal> whole,
                                            const std::vector<model::EarlierTotal>& part) {
  for (const model::EarlierTotal& taken : part) {
    const auto known = std::ranges::find(whole, taken.key(), &model::EarlierTotal::key);
    if (known == whole.end()) continue;
    // The times of sampled ops are estimates, so the part's may be the larger.
    for (const auto figure :
         {&model::EarlierTotal::count, &model::EarlierTotal::tokens, &model::EarlierTotal::total_ns})
      (*known).*figure = std::max<int64_t>((*known).*figure - taken.*figure, 0);
  }
  std::erase_if(whole,
                [](const model::EarlierTotal& it) { return it.count == 0 && it.tokens == 0 && it.total_ns == 0; });
  return whole;
}

Table earlier_totals_table(const Profile& profile) {
  constexpr size_t kRowsOnScreen = 12;
  Table table{"earlier_totals", "Totals of the earlier part, whose detail was dropped", {}, {}, {}, kRowsOnScreen};
  table.columns = {{"kind", "", Unit::kText, Column::kDataOnly}, {"name", "phase or op", Unit::kText},
                   {"backend", "backend", Unit::kText, 1},       {"count", "graphs or calls", Unit::kCount},
                   {"tokens", "tokens", Unit::kCount},           {"total_ns", "time", Unit::kTime}};
  std::vector<model::EarlierTotal> totals = profile.catalog.run.earlier_totals;
  std::ranges::stable_sort(totals, {}, [](const model::EarlierTotal& it) {
    return std::tuple(it.kind != "requests", it.kind != "phase", -it.total_ns);
  });
  const auto positive = [](int64_t value) { return value > 0 ? Cell(value) : Cell(); };
  for (const model::EarlierTotal& it : totals) {
    table.rows.push_back({it.kind, it.name, text_or_unknown(it.backend), positive(it.count), positive(it.tokens),
                          positive(it.total_ns)});
  }
  return table;
}

}  // namespace opscope::analyze
