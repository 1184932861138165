#include "analyze/tables/grouping.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyze/naming/names.h"
#include "analyze/profile/has.h"
#include "analyze/tables/remainders.h"
#include "analyze/tables/row_set.h"
#include "analyze/tables/stated_totals.h"
#include "base/error.h"
#include "table/units.h"

namespace opscope::analyze {
namespace {

using model::Copy;
using model::OpGroup;

std::string layer_name(const NamedOps& ops, const OpGroup& group) {
  const Layer* layer = ops.layer_of(group);
  return layer ? layer->name() : name_outside_layers(ops.catalog, group);
}

std::string by_direction(const NamedOps& /*ops*/, const Copy& copy) { return copy_name(copy.direction); }

std::string op_and(const NamedOps& ops, const OpGroup& group, const std::string& detail) {
  return op_name(ops.catalog, group) + " " + detail;
}

constexpr std::array<Grouping, 10> kGroupings = {{
    {"op", {[](const NamedOps& p, const OpGroup& g) { return op_name(p.catalog, g); }, by_direction}, nullptr},
    {"tensor",
     {[](const NamedOps& p, const OpGroup& g) { return tensor_name(p.catalog, g); },
      [](const NamedOps& p, const Copy& c) {
        return copy_name(c.direction) + " " + plain_name(p.catalog.strings[c.tensor]);
      }},
     nullptr},
    {"weight",
     {[](const NamedOps& p, const OpGroup& g) {
        const std::string weight = weight_name(p.catalog, g);
        return weight.empty() ? op_name(p.catalog, g) : weight;
      },
      by_direction, false, false, true},
     nullptr},
    {"layer", {layer_name, by_direction, true, true}, nullptr},
    {"shape",
     {[](const NamedOps& p, const OpGroup& g) { return op_and(p, g, shape_name(p.catalog, g)); },
      [](const NamedOps& /*p*/, const Copy& c) {
        return copy_name(c.direction) + (c.bytes == CopyTotal::kVariousBytes
                                             ? " of various sizes"
                                             : " " + format_bytes(static_cast<double>(c.bytes)));
      }},
     nullptr},
    {"kernel",
     {[](const NamedOps& p, const OpGroup& g) {
        return g.kernels.empty() ? op_name(p.catalog, g) : kernel_names(p.catalog, g);
      },
      by_direction},
     rows_by_kernel,
     {.kernels = true}},
    {"backend",
     {[](const NamedOps& p, const OpGroup& g) { return p.catalog.strings[g.backend]; }, by_direction, false, true},
     nullptr},
    {"phase", {}, rows_by_phase},
    {"thread", {}, rows_by_thread, {.threads = true}},
    {"function", {}, rows_by_function},
}};

// What a file gives in place of each run's start and end. A spread of only some of a row's calls would mislead.
void add_tally(const OpTotal& total, Row& row) {
  const model::OpTally& tally = *total.tally;
  if (tally.calls == 0) row.calls = NAN;
  if (tally.is_copy) row.kind = "copy";
  if (tally.is_copy && total.result_bytes > 0) row.bytes = total.result_bytes;
  row.has_untimed_calls = row.has_untimed_calls || tally.each_ns.empty();
  if (tally.least_ns) row.least_ns = std::min(row.least_ns.value_or(INT64_MAX), *tally.least_ns);
  row.most_ns = std::max(row.most_ns, tally.most_ns);
}

std::string note_on_cold_calls(const Profile& profile) {
  constexpr double kLeastShare = 0.01;
  double cold_ns = 0;
  double op_ns = 0;
  for (const Stage& stage : profile.stages) {
    cold_ns += stage.cold_ns;
    op_ns += stage.op_ns;
  }
  if (cold_ns <= kLeastShare * op_ns) return "";
  return fmt::format("First calls took {} longer than later ones. That is in (cold calls), and not in their ops' rows.",
                     format_time(cold_ns));
}

void add_ops(const Profile& profile, const Naming& naming, const std::function<bool(const OpTotal&)>& wanted,
             RowSet& rows) {
  const bool is_host_sampled = profile.count_splits(false).estimated > 0;
  const bool is_device_sampled = profile.count_splits(true).estimated > 0;
  for (const OpTotal& total : profile.totals) {
    if (!wanted(total)) continue;
    const OpGroup& group = profile.group_of(total);
    const std::string& backend = profile.catalog.strings[group.backend];
    Row& row =
        rows.find(naming.of_op(profile, group), naming.merges_backends && !profile.device_rows_ns ? "" : backend, "op");
    if (total.on_device) row.own_whole_ns = profile.device_rows_ns;
    row.backends.insert(backend);
    row.methods.insert(method_name(total.method, total.on_device ? is_device_sampled : is_host_sampled));
    const bool is_half_a_call =
        naming.merges_convolutions && unfolds_image(profile.catalog, main_node(profile.catalog, group));
    row.calls += is_half_a_call ? 0 : total.calls;
    row.has_untimed_calls = row.has_untimed_calls || is_half_a_call;
    row.cold_ns += total.cold_ns;
    row.total_ns += total.total_ns - (naming.merges_nested_ops ? total.nested_ns : 0);
    if (total.wait_known) row.wait_ns = row.wait_ns.value_or(0) + total.wait_ns;
    row.self_ns = row.self_ns.value_or(0) + total.self_ns();
    row.add_cost(total.cost);
    row.durations_ns.merge(total.durations_ns);
    if (total.tally) add_tally(total, row);
  }
}

void add_copies(const Profile& profile, const Naming& naming, RowSet& rows) {
  for (const CopyTotal& total : profile.copies) {
    const std::string& backend = profile.catalog.strings[total.copy.backend];
    Row& row = rows.find(naming.of_copy(profile, total.copy), backend, "copy");
    row.own_whole_ns = profile.device_rows_ns;
    row.backends.insert(backend);
    row.methods.insert(method_name(total.method));
    row.calls += total.calls;
    row.total_ns += total.total_ns;
    row.add_cost(Cost{.bytes_read = total.bytes});
    row.durations_ns.merge(total.durations_ns);
  }
}

}  // namespace

void add_named_rows(const Profile& profile, const Naming& naming, const std::function<bool(const OpTotal&)>& wanted,
                    RowSet& rows) {
  add_ops(profile, naming, wanted, rows);
  add_copies(profile, naming, rows);
  if (profile.filter.picks_rows()) return;
  for (const Stage& stage : profile.stages) {
    if (!profile.counts_in_rows(stage)) continue;
    for (const Remainder& remainder : remainders_of(profile, stage)) {
      Row& row = rows.find(remainder.name, remainder.backend, "other");
      if (!remainder.backend.empty()) row.backends.insert(remainder.backend);
      row.total_ns += remainder.ns;
    }
  }
}

std::string note_on_sampling(const Profile& profile) {
  std::string note;
  for (const bool on_device : {true, false}) {
    const auto [timed, estimated] = profile.count_splits(on_device);
    if (estimated == 0) continue;
    note += fmt::format("{}{} ops were timed in {} of {} splits, and scaled to the whole run.", note.empty() ? "" : " ",
                        on_device ? "Device" : "CPU", format_count(timed), format_count(timed + estimated));
  }
  if (!profile.sampling_error) return note;
  if (*profile.sampling_error >= 1) return note + " Those are too few to trust an op's time; record a longer run.";
  return note + fmt::format(" For an op above 2%, the error from sampling is at most {:.1f}% of its time.",
                            std::ceil(1000 * *profile.sampling_error) / 10);
}

std::span<const Grouping> groupings() { return kGroupings; }

const Grouping& grouping_named(std::string_view key) {
  const auto* found = std::ranges::find(kGroupings, key, &Grouping::key);
  if (found == kGroupings.end()) throw base::own_bug(fmt::format("cannot group by '{}'", key));
  return *found;
}

Table rows_table(const Profile& profile, const Grouping& grouping) {
  const model::Catalog& catalog = profile.catalog;
  if (!catalog.stacks.empty()) return rows_by_frame(profile);
  if (!catalog.phase_totals.empty() && (grouping.key == "phase" || !has::ops(profile)))
    return rows_by_phase_total(profile);
  Table table;
  if (grouping.own_table) {
    table = grouping.own_table(profile);
  } else {
    RowSet rows;
    add_named_rows(
        profile, grouping.naming, [](const OpTotal& /*total*/) { return true; }, rows);
    table = rows.to_table(std::string(grouping.key == "backend" ? "part" : grouping.key), profile.whole_of(false));
  }
  table.title = fmt::format("Time by {}", grouping.key);

  std::set<uint32_t> contexts;
  for (const Stage& stage : profile.stages) {
    if (stage.context != model::kNone) contexts.insert(stage.context);
  }
  if (contexts.size() > 1 && grouping.key != "phase") {
    table.notes.push_back(fmt::format("These rows add up {} contexts. Pick one with --context N.", contexts.size()));
  }
  if (grouping.key == "function") return table;
  const auto overlaps = [](const OpTotal& total) { return total.on_device && total.path_ns < 0.9 * total.total_ns; };
  if (grouping.key != "phase" && std::ranges::any_of(profile.totals, [&](const OpTotal& total) {
        return profile.stages[total.stage].works_in_parallel && profile.stages[total.stage].is_work() &&
               overlaps(total);
      }))
    table.notes.emplace_back("Some ops ran at the same time, so the shares add up to more than 100%.");
  if (profile.is_sampled() && grouping.key != "phase") table.notes.push_back(note_on_sampling(profile));
  if (const std::string note = note_on_cold_calls(profile);
      !note.empty() && grouping.key != "phase" && grouping.key != "thread")
    table.notes.push_back(note);
  // Where ops call ops, the total counts some time twice, so the self time must stay on any screen.
  if (profile.survey.ops_nest && grouping.key != "kernel")
    std::ranges::find(table.columns, "self_ns", &Column::key)->drop_order = Column::kAlways;
  return table;
}

}  // namespace opscope::analyze
