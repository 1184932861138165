// The run's time by the function that was running, from samples of call stacks.
#include <fmt/format.h>

#include "analyze/naming/frames.h"
#include "analyze/tables/functions.h"
#include "analyze/tables/grouping.h"
#include "analyze/tables/row_set.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

struct FunctionSum {
  double wall_ns = 0;
  double cpu_ns = 0;
  int64_t samples = 0;
  std::map<std::string, double> ns_of_place;
  std::map<std::string, double> ns_of_source;
  double in_untimed_ops_ns = 0;
};

// The samples in graphs whose ops were not kept are taken to lie as the others do.
Cell main_place_of(const FunctionSum& sum) {
  if (sum.ns_of_place.empty()) return {};
  const auto& [place, ns] = *largest_first(sum.ns_of_place, std::identity()).front();
  const double share = ns / (sum.cpu_ns - sum.in_untimed_ops_ns);
  return share > 0.95 ? place : fmt::format("{} {:.0f}%", place, 100 * share);
}

}  // namespace

Table rows_by_function(const Profile& profile) {
  const model::Catalog& catalog = profile.catalog;
  std::map<std::pair<std::string, std::string>, FunctionSum> sums;  // by name and module
  FunctionSum all;
  for (const SampleTotal& total : profile.samples) {
    const Stage& stage = profile.stages[total.stage];
    if (total.cpu_ns() == 0 || !profile.counts_in_rows(stage)) continue;
    const model::Frame& frame = catalog.frames[total.frame];
    FunctionSum& sum = sums[{function_name(catalog, frame), catalog.strings[frame.module]}];
    for (FunctionSum* it : {&sum, &all}) {
      it->wall_ns += total.wall_ns;
      it->cpu_ns += total.cpu_ns();
      it->samples += total.samples;
    }
    if (frame.source != model::StringId::kEmpty) sum.ns_of_source[catalog.strings[frame.source]] += total.cpu_ns();
    const bool lacks_op = total.activity == Activity::kHostSplit && total.op.empty();
    (lacks_op ? sum.in_untimed_ops_ns
              : sum.ns_of_place[total.op.empty() ? name_of_place(total.activity, stage.phase) : total.op]) +=
        total.cpu_ns();
  }

  RowSet rows;
  for (const auto* entry : largest_first(sums, [](const FunctionSum& sum) { return sum.cpu_ns; })) {
    const auto& [name, module] = entry->first;
    const FunctionSum& sum = entry->second;
    Row& row = rows.find(name, module, "function");
    row.methods = {"stack samples"};
    row.calls = NAN;
    row.total_ns = sum.wall_ns;
    row.extra = {text_or_unknown(std::string(kernel_family_of(name))),
                 main_place_of(sum),
                 sum.ns_of_source.empty() ? Cell() : largest_first(sum.ns_of_source, std::identity()).front()->first,
                 text_or_unknown(module),
                 whole(sum.cpu_ns),
                 ratio(sum.cpu_ns, all.cpu_ns),
                 sum.samples};
  }
  if (all.samples > 0 && !profile.filter.picks_rows() && profile.rows_ns - all.wall_ns >= 1000) {
    Row& rest = rows.find(kAsleepOrUnsampled, "", "other");
    rest.calls = NAN;
    rest.total_ns = profile.rows_ns - all.wall_ns;
  }
  Table table = rows.to_table("function", profile.rows_ns,
                              {{"kernel_family", "kernel", Unit::kText, 2},
                               {"place", "mostly in", Unit::kText, 1},
                               {"source", "hottest line", Unit::kText, 3},
                               {"module", "module", Unit::kText, 4},
                               {"cpu_ns", "CPU time", Unit::kTime, 5},
                               {"cpu_share", "", Unit::kShare, Column::kDataOnly},
                               {"samples", "samples", Unit::kCount, 6}});
  std::ranges::find(table.columns, "self_ns", &Column::key)->drop_order = Column::kDataOnly;
  table.notes = {
      all.samples > 0 ? note_on_stack_samples(profile, all.samples)
      : profile.filter.picks_rows()
          ? "No sample fell in an op that matches. --name chooses ops, tensors and weights, and not functions."
          : kWhyNoSamples};
  table.explains_absence = true;
  return table;
}

}  // namespace opscope::analyze
